//! Changes the values of a chart whose defaults would keep a run from giving a verdict.

use serde_json::Value;

use super::{Chart, Install, Renderer, Step};
use crate::init::installed::{watched_namespace, workloads};
use crate::init::note::Note;
use crate::init::repository::{read_text, walk};

const MOST_SWITCHES: usize = 16;

struct Obstacle {
    is_in: fn(&[Value]) -> bool,
    /// Text of the templates that render it.
    marker: &'static str,
    /// Whether a switch with this name, in lower case, and this default may remove it.
    may_help: fn(&str, bool) -> bool,
    cause: &'static str,
    /// How else to get past it, unless the samples' own notes say so.
    remedy: Option<&'static str>,
}

const INIT_CONTAINER: Obstacle = Obstacle {
    is_in: |objects| workloads(objects).first().is_some_and(|operator| operator.required_init_container().is_some()),
    marker: "initContainers",
    may_help: |_, is_on| is_on,
    cause: "The operator reads files that an init container writes, and none runs before an `entrypoint`.",
    remedy: Some("remove `build` and `entrypoint` so that the images run"),
};

const ONE_NAMESPACE: Obstacle = Obstacle {
    is_in: |objects| watched_namespace(objects).is_some(),
    marker: "ClusterRoleBinding",
    may_help: |name, _| ["namespace", "cluster", "watch", "scope"].iter().any(|word| name.contains(word)),
    cause: "By default the operator watches one namespace, and each case has a namespace of its own.",
    remedy: None,
};

pub async fn adapt(install: &mut Install, has_entrypoint: bool, renderer: &Renderer) {
    for obstacle in has_entrypoint.then_some(INIT_CONTAINER).into_iter().chain([ONE_NAMESPACE]) {
        if !(obstacle.is_in)(&install.objects) {
            continue;
        }
        let Obstacle { cause, remedy, .. } = obstacle;
        let note = match remove(install, &obstacle, renderer).await {
            Some(setting) => {
                let otherwise = remedy.map(|remedy| format!(" To keep the default, {remedy}.")).unwrap_or_default();
                Some(Note::Guess(format!("{cause} So init set `{setting}`.{otherwise}")))
            }
            None => remedy.map(|remedy| Note::Todo(format!("{cause} Take that part out, or {remedy}."))),
        };
        install.notes.extend(note);
    }
}

/// Of the switches that remove the obstacle and keep the operator, flips the one that removes least else.
async fn remove(install: &mut Install, obstacle: &Obstacle, renderer: &Renderer) -> Option<String> {
    let chart = install.chart()?;
    let crds: Vec<Value> = install.definitions().filter(|_| install.crds.is_some()).cloned().collect();
    let operator = |objects: &[Value]| workloads(objects).first().map(|workload| workload.qualified_name());
    let mut best: Option<(String, Chart, Vec<Value>)> = None;
    for (switch, default) in switches(chart, obstacle, renderer) {
        let changed = chart.with(&switch, !default);
        let Ok(mut objects) = changed.render(renderer).await else { continue };
        objects.extend_from_slice(&crds);
        if !(obstacle.is_in)(&objects)
            && operator(&objects) == operator(&install.objects)
            && best.as_ref().is_none_or(|(.., kept)| objects.len() > kept.len())
        {
            let keeps_all = objects.len() >= install.objects.len();
            best = Some((format!("{switch}: {}", !default), changed, objects));
            if keeps_all {
                break;
            }
        }
    }
    let (setting, chart, objects) = best?;
    (install.step, install.objects) = (Step::Helm(chart), objects);
    Some(setting)
}

/// Those worth a try, each with its default.
fn switches(chart: &Chart, obstacle: &Obstacle, renderer: &Renderer) -> Vec<(String, bool)> {
    let dir = renderer.root.join(&chart.dir).join("templates");
    // The other templates count too, since a template may ask a helper whether a part is on.
    let templates = walk(&dir).into_iter().map(|file| read_text(&dir.join(file)));
    let (near, far): (Vec<_>, Vec<_>) = templates.partition(|text| text.contains(obstacle.marker));
    let is_in = |texts: &[String], switch: &str| texts.iter().any(|text| text.contains(&format!(".Values.{switch}")));
    let mut all = chart.switches(&renderer.root);
    all.retain(|(switch, default)| {
        (obstacle.may_help)(&switch.to_lowercase(), *default) && (is_in(&near, switch) || is_in(&far, switch))
    });
    all.sort_by_key(|(switch, _)| !is_in(&near, switch));
    all.truncate(MOST_SWITCHES);
    all
}
