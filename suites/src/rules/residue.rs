use super::{Hit, Rule, list, retain_lines};
use crate::evidence::Evidence;
use crate::evidence::entries::{Addition, Form};
use crate::evidence::leaves::outermost;
use crate::journal::Look;

pub(super) const RULE: Rule = Rule {
    id: "residue",
    summary: "A surviving object keeps a subject, key, entry, label, owner reference or finalizer that was added for the owner.",
    remedy: "Take the entry out in the owner's finalizer, and keep the finalizer until that write has succeeded.",
    check,
};

fn check(evidence: &Evidence) -> Vec<Hit> {
    let mut hits = Vec::new();
    for (at, look) in evidence.looks().filter(|(_, look)| look.ends_deletion()) {
        // After an uninstall, what was added for a need must be gone too.
        let may_be_for_a_need = |addition: &Addition| look == Look::Cleanup && evidence.may_be_for_a_need(addition, at);
        for (id, additions) in evidence.residues(at, look == Look::Uninstall) {
            let life = &evidence.lives[id];
            let (doubtful, sure): (Vec<_>, Vec<_>) = additions
                .into_iter()
                .partition(|addition| evidence.is_doubtful(addition, at) || may_be_for_a_need(addition));
            let is_warning = sure.is_empty();
            let additions = if is_warning { doubtful } else { sure };
            let paths = outermost(additions.iter().map(|addition| addition.path.as_str()));
            let changed = additions.iter().all(|addition| matches!(addition.form, Form::Changed(_)));
            let owner = additions.iter().find_map(|addition| addition.owner);
            let purpose = match owner.map(|owner| &evidence.lives[owner].name) {
                Some(owner) if additions.iter().all(|addition| may_be_for_a_need(addition)) => {
                    format!("for a need or for {owner}")
                }
                Some(owner) => format!("for {owner}"),
                None => "at start-up or for a need".to_owned(),
            };
            let story = if changed {
                format!("has not got back its value at {}, which the operator changed {purpose}.", list(&paths))
            } else {
                format!("still has {}, which the operator added {purpose}.", list(&paths))
            };
            let mut hit = Hit::on(life, at, story).warning_if(is_warning).at_entries(evidence, &paths);
            hit.lives.extend(owner);
            hit.retain = Some(retain_lines(evidence, life, &paths));
            hits.push(hit);
        }
    }
    hits
}
