//! What a shard records of the install that it has tested.

use std::os::unix::fs::symlink;

use orphanproof_fixtures::Project;

use crate::Desk;

#[test]
fn shards_merge_across_folders_and_not_across_a_change_of_the_chart() {
    let [one, other] = [(); 2].map(|()| Desk::with(Project { helm: true, ..Project::default() }));
    // A shard records its install before its cluster starts, so none has to.
    std::fs::create_dir(one.path("broken")).unwrap();
    for program in ["etcd", "kube-apiserver", "kube-controller-manager"] {
        symlink("/bin/false", one.path("broken").join(program)).unwrap();
    }
    let run = |desk: &Desk, index: u32| {
        let (programs, out) = (one.path("broken"), one.path(&format!("shard-{index}")));
        desk.run(&format!("run --shard {index}/2 --bin-dir {} --out {}", programs.display(), out.display())).exits(3);
    };
    run(&one, 1);
    run(&other, 2);
    one.run("report merge shard-1 shard-2").exits(3);

    other.write("deploy/chart/templates/more.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: more}}");
    run(&other, 2);
    one.run("report merge shard-1 shard-2").exits(2).says("the shards differ in their charts");
}
