//! Chooses the cases that `resilience.maxPoints` leaves in.

use std::collections::BTreeSet;

use crate::plan::{Phase, Variant};

/// Drops the targets that repeat an earlier one, and then the points over the cap. Returns how many those are.
///
/// The points of cleanup come first, since cleanup is what is being judged. Those of creation get what is left.
pub(super) fn apply(variants: &mut Vec<Variant>, cap: Option<usize>) -> usize {
    let mut forms = BTreeSet::new();
    variants.retain(|variant| variant.target_form.clone().is_none_or(|form| forms.insert(form)));
    let Some(cap) = cap else { return 0 };
    let is_point = |at: &usize| variants[*at].point.is_some() || variants[*at].target_form.is_some();
    let (creation, cleanup): (Vec<_>, Vec<_>) =
        (0..variants.len()).filter(is_point).partition(|at| variants[*at].is_in(Phase::Creation));
    let mut dropped: BTreeSet<_> = creation.iter().chain(&cleanup).copied().collect();
    for (points, cap) in [(&cleanup, cap), (&creation, cap.saturating_sub(cleanup.len()))] {
        let ways: Vec<_> = points.iter().map(|at| variants[*at].way).collect();
        for kept in spread(&ways, cap) {
            dropped.remove(&points[kept]);
        }
    }
    let mut indices = 0..;
    variants.retain(|_| indices.next().is_some_and(|at| !dropped.contains(&at)));
    dropped.len()
}

/// The indices of at most `cap` cases: one from each equal stretch, with the key least used so far.
/// So a cap drops neither the end of a phase nor a whole kind of fault.
fn spread(keys: &[impl PartialEq], cap: usize) -> Vec<usize> {
    let cap = cap.min(keys.len());
    let mut kept: Vec<usize> = Vec::new();
    for stretch in 0..cap {
        let uses = |at: &usize| kept.iter().filter(|other| keys[**other] == keys[*at]).count();
        kept.extend((stretch * keys.len() / cap..(stretch + 1) * keys.len() / cap).min_by_key(uses));
    }
    kept
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::plan::Way;
    use crate::run::testing::write_in;

    fn kept(mut variants: Vec<Variant>, cap: Option<usize>) -> (String, usize) {
        let over_cap = apply(&mut variants, cap);
        (Vec::from_iter(variants.into_iter().map(|variant| variant.name)).join(" "), over_cap)
    }

    #[test]
    fn a_cap_keeps_every_stretch_and_every_kind_of_fault() {
        let keys = ["conflict", "error", "lost-reply"].repeat(3);
        assert_eq!(spread(&keys, 3), [0, 4, 8]);
        assert_eq!(spread(&keys, 20), Vec::from_iter(0..9));
    }

    #[rstest]
    #[case(2, "at-once cleanup-x cleanup-y", 3)]
    #[case(3, "at-once creation-a cleanup-x cleanup-y", 2)]
    #[case(9, "at-once creation-a creation-b creation-c cleanup-x cleanup-y", 0)]
    fn a_cap_covers_cleanup_before_creation(#[case] cap: usize, #[case] names: &str, #[case] over_cap: usize) {
        let at = |phase, name: &str| Variant::at(&write_in(phase, name), Way::Only);
        let mut variants = vec![Variant::of(Way::AtOnce)];
        variants.extend(["a", "b", "c"].map(|name| at(Phase::Creation, name)));
        variants.extend(["x", "y"].map(|name| at(Phase::Cleanup, name)));
        assert_eq!(kept(variants, Some(cap)), (names.to_owned(), over_cap));
    }

    #[rstest]
    #[case(None, "configmap role secret", 0)]
    #[case(Some(2), "configmap role", 1)]
    fn identical_targets_count_once(#[case] cap: Option<usize>, #[case] names: &str, #[case] over_cap: usize) {
        let targets = [("configmap", "a"), ("configmap-2", "a"), ("configmap-3", "a"), ("role", "b"), ("secret", "c")];
        let target = |(label, form): (&str, &str)| Variant { target_form: Some(form.into()), ..Variant::about(label) };
        assert_eq!(kept(targets.map(target).into(), cap), (names.to_owned(), over_cap));
    }
}
