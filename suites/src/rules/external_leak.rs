use super::{Cause, Rule, Violation};
use crate::model::{Model, list};

pub(super) const RULE: Rule = Rule {
    id: "external-leak",
    summary: "The user's probe command still lists something.",
    remedy: "Save the finalizer before anything is made outside the cluster, and keep it until all of that is confirmed gone.",
    check,
};

fn check(model: &Model) -> Vec<Violation> {
    let checkpoints = model.checkpoints().filter(|(at, checkpoint)| checkpoint.ends_deletion() && model.all_gone(*at));
    let judge = |at| {
        let items = Some(model.external(at)).filter(|items| !items.is_empty())?;
        let owner = model.owners().next()?;
        Some(Violation::on(Cause::Leak, owner, at, format_args!("is gone, and the probe still lists {}.", list(items))))
    };
    checkpoints.filter_map(|(at, _)| judge(at)).collect()
}
