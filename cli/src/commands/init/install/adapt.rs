//! Turns off the optional parts of a chart that the chosen cluster cannot run.

use orphanproof_harness::object::Object;
use serde_json::Value;

use super::{Install, Renderer, Step};
use crate::commands::init::installed::workloads;
use crate::commands::init::note::Note;
use crate::commands::init::repository::{read_text, walk};

const MOST_SWITCHES: usize = 16;

/// Something in an install that keeps the operator from starting.
struct Obstacle {
    is_in: fn(&[Value]) -> bool,
    /// Text of the templates that render it.
    marker: &'static str,
    cause: &'static str,
    remedy: &'static str,
}

const INIT_CONTAINER: Obstacle = Obstacle {
    is_in: |objects| workloads(objects).first().is_some_and(|operator| operator.required_init_container().is_some()),
    marker: "initContainers",
    cause: "The operator reads files that an init container writes, and the local cluster runs no init container.",
    remedy: "set `cluster: kind`",
};

const CERT_MANAGER: Obstacle = Obstacle {
    is_in: |objects| {
        objects.iter().any(|object| object.group() == "cert-manager.io")
            && !objects.iter().any(|object| object.is_crd() && object.text("/spec/group") == "cert-manager.io")
    },
    marker: "cert-manager.io",
    cause: "The install uses cert-manager, which a kind cluster does not have.",
    remedy: "add cert-manager under `prerequisites`",
};

pub async fn adapt(install: &mut Install, is_local: bool, renderer: &Renderer) {
    let obstacle = if is_local { INIT_CONTAINER } else { CERT_MANAGER };
    if !(obstacle.is_in)(&install.objects) {
        return;
    }
    let Obstacle { cause, remedy, .. } = obstacle;
    let note = match switch_off(install, &obstacle, renderer).await {
        Some(switch) => Note::Guess(format!("{cause} So `{switch}` is off. To test with it on, {remedy}.")),
        None => Note::Todo(format!("{cause} Take that part out, or {remedy}.")),
    };
    install.notes.push(note);
}

/// Of the switches that remove the obstacle and keep the operator, sets the one that removes least else.
async fn switch_off(install: &mut Install, obstacle: &Obstacle, renderer: &Renderer) -> Option<String> {
    let chart = install.chart()?;
    let dir = renderer.root.join(&chart.dir).join("templates");
    // A template may ask a helper whether a part is on.
    let templates = walk(&dir).into_iter().map(|file| read_text(&dir.join(file)));
    let (near, far): (Vec<_>, Vec<_>) = templates.partition(|text| text.contains(obstacle.marker));
    let is_in = |texts: &[String], switch: &str| texts.iter().any(|text| text.contains(&format!(".Values.{switch}")));
    let mut switches = chart.switches(&renderer.root, true);
    switches.retain(|switch| is_in(&near, switch) || is_in(&far, switch));
    switches.sort_by_key(|switch| !is_in(&near, switch));

    let operator = |objects: &[Value]| workloads(objects).first().map(|workload| workload.qualified_name());
    let mut best: Option<(String, Vec<Value>)> = None;
    for switch in switches.into_iter().take(MOST_SWITCHES) {
        let Ok(objects) = chart.with(&switch, false).render(renderer).await else { continue };
        if !(obstacle.is_in)(&objects)
            && operator(&objects) == operator(&install.objects)
            && best.as_ref().is_none_or(|(_, kept)| objects.len() > kept.len())
        {
            let keeps_all = objects.len() == install.objects.len();
            best = Some((switch, objects));
            if keeps_all {
                break;
            }
        }
    }
    let (switch, objects) = best?;
    install.step = Step::Helm(chart.with(&switch, false));
    let has_crd_step = install.crds.is_some();
    install.objects.retain(|object| has_crd_step && object.is_crd());
    install.objects.extend(objects);
    Some(switch)
}
