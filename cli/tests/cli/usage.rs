use std::fs;

use rstest::rstest;

use crate::{Desk, in_repository};

#[rstest]
#[case("run", "orphanproof init")]
#[case("run -f absent.yaml", "cannot read absent.yaml")]
#[case("run --scenario delte", "did you mean `delete`?")]
#[case("run --case nothing/widget", "there is no scenario `nothing`")]
#[case("run --scenario delete --case siblings/widget", "leave out")]
#[case("run --profile everything", "possible values")]
#[case("run --shard 0/2", "from 1 to N")]
#[case("run --shard 3/2", "from 1 to N")]
#[case("run --repeat 0", "--repeat")]
#[case("run --jobs 0", "--jobs")]
#[case("run --node-image x", "--node-image is for --cluster kind or k3s")]
#[case("run --cluster k3s --kind-config x", "--kind-config is for --cluster kind")]
#[case("run --kubeconfig x", "--kubeconfig is for --cluster existing")]
#[case("run --cluster kind --context x", "--context is for --cluster existing")]
#[case("run --disposable", "--disposable is for --cluster existing")]
#[case("run --cluster existing --kubernetes-version 1.30", "--kubernetes-version is for")]
#[case("run --cluster kind --node-image x --kubernetes-version 1.30", "decides the version")]
#[case("run --kubernetes-version 1.30,v1.30", "twice")]
#[case("run --helm chart", "--sample")]
#[case("run -f x.yaml --sample y.yaml", "cannot be used with")]
#[case("run --sample absent.yaml --run x", "absent.yaml")]
#[case("run --sample a.yaml --run '\"x'", "unclosed quote")]
#[case("run --sample a.yaml --run x --cluster kind", "--run is for --cluster local")]
#[case("clean --cluster kind", "is for --cluster existing")]
#[case("judge absent", "not a folder")]
#[case("judge .", "it has no run.json")]
#[case("explain orphan", "did you mean `orphaned`?")]
#[case("report show", "cannot read orphanproof-out")]
#[case("init", "found no install")]
fn bad_usage_exits_2_and_writes_nothing(#[case] line: &str, #[case] cause: &str) {
    let desk = Desk::new();
    desk.run(line).exits(2).says(cause);
    assert_eq!(fs::read_dir(desk.path("")).unwrap().count(), 0);
}

#[rstest]
#[case("list", "controller-down")]
#[case("explain orphaned", "In kopf")]
#[case("completions bash", "--kubernetes-version")]
#[case("doctor", "kube-apiserver")]
fn informs(#[case] line: &str, #[case] text: &str) {
    Desk::new().run(line).exits(0).says(text);
}

#[rstest]
fn the_published_schema_is_current(#[values("config", "report")] name: &str) {
    let file = format!("docs/schema/{name}.json");
    let published = fs::read_to_string(in_repository(&file)).unwrap();
    let current = Desk::new().run(&format!("schema {name}")).exits(0).out;
    assert!(published == current, "run `cargo run -- schema {name} > {file}`");
}

#[test]
fn the_manual_has_every_command_and_every_flag_of_run() {
    let manual = fs::read_to_string(in_repository("docs/commands.md")).unwrap();
    let desk = Desk::new();
    let help = desk.run("--help").exits(0).out;
    let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = commands.map_while(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"run") && !commands.contains(&"reference-operator"));
    let help = desk.run("run --help").exits(0).out;
    let flags = help.split_whitespace().filter(|word| word.starts_with("--"));
    for word in commands.into_iter().chain(flags).filter(|word| !word.ends_with("help")) {
        assert!(manual.contains(&format!("`{word}")), "docs/commands.md lacks {word}");
    }
}

#[test]
fn the_first_run_example_is_valid() {
    let manual = fs::read_to_string(in_repository("docs/first-run.md")).unwrap();
    let example = manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let desk = Desk::with_project();
    desk.write("orphanproof.yaml", example.replace("./bin/manager", "/bin/sh"));
    desk.run("validate").exits(0).says("delete/widget");
}

#[test]
fn every_recipe_is_valid() {
    let desk = Desk::with_project();
    let gadgets = in_repository("fixtures/go-operator");
    for name in ["config", "chart"] {
        std::os::unix::fs::symlink(gadgets.join(name), desk.path(name)).unwrap();
    }
    let manual = fs::read_to_string(in_repository("docs/recipes.md")).unwrap();
    let recipes: Vec<_> = manual.split("```yaml\n").skip(1).filter_map(|block| block.split("```").next()).collect();
    assert_eq!(recipes.len(), manual.matches("\n## ").count());
    for recipe in recipes {
        desk.write("orphanproof.yaml", recipe);
        desk.run("validate").exits(0).says("delete/");
    }
}

#[test]
fn every_link_in_the_manual_leads_to_a_file() {
    let pages = fs::read_dir(in_repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.filter(|path| path.extension() == Some("md".as_ref())).chain([in_repository("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.contains("://")) {
            assert!(page.parent().unwrap().join(target).exists(), "{} links to {target}", page.display());
        }
    }
}
