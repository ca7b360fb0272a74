use super::{Hit, Rule, list};
use crate::evidence::Evidence;

pub(super) const RULE: Rule = Rule {
    id: "external-leak",
    summary: "The user's probe command still lists something.",
    remedy: "Save the finalizer before anything is made outside the cluster, and keep it until all of that is confirmed gone.",
    check,
};

fn check(evidence: &Evidence) -> Vec<Hit> {
    let looks = evidence.looks().filter(|(at, look)| look.ends_deletion() && evidence.all_gone(*at));
    let judge = |at| {
        let items = Some(evidence.external(at)).filter(|items| !items.is_empty())?;
        let owner = evidence.owners().next()?;
        Some(Hit::on(owner, at, format_args!("is gone, and the probe still lists {}.", list(items))))
    };
    looks.filter_map(|(at, _)| judge(at)).collect()
}
