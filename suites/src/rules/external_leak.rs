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
        // A provider's counters and addresses differ from run to run, however short they are.
        let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
        let stable = |item: &&str| {
            let masked = model.with_placeholders(item);
            let words = masked.split(|c: char| !c.is_alphanumeric()).filter(|word| !is_number(word));
            Vec::from_iter(words).join(" ")
        };
        Some(Violation {
            mechanism: items.iter().map(stable).collect(),
            decisive: owner.release().or(owner.deletion().map(|deletion| deletion.at)),
            ..Violation::on(
                Cause::Leak,
                owner,
                at,
                format_args!("is gone, and the probe still lists {}.", list(&items)),
            )
        })
    };
    checkpoints.filter_map(|(at, _)| judge(at)).collect()
}
