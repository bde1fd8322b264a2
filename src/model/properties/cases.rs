//! Every small case, once: those that are the same up to renaming are left out.

use std::collections::HashSet;

use itertools::{Itertools, iproduct};
use serde_json::Value;

use super::shape::{Paths, Relation, paths, relation};
use crate::client::{TimeUnit, Writes};
use crate::explore::Case;
use crate::history::{Change, Order};
use crate::workload::{Abilities, Property, patch_of};

/// Cases this small also vary deletes, nesting, subsets and the distance between stamps.
const FINE_WRITES: usize = 2;

const SECOND: i64 = 1_000_000;

/// Places among the properties.
type KeySet = Vec<usize>;

/// The cases with exactly so many writes, simplest first.
pub fn cases(abilities: &Abilities, defaults: &Value, writes: usize) -> Vec<Case> {
    let (properties, key_sets) = universe(abilities, writes);
    let properties = properties.into_iter().map(|property| property.with_default(defaults)).collect_vec();
    let by_arrival = abilities.order == Order::Arrival;
    let paths: Vec<Paths<'_>> = key_sets
        .iter()
        .map(|set| set.iter().map(|key| properties[*key].path.iter().map(String::as_str).collect()).collect())
        .collect();
    let is_fine = writes <= FINE_WRITES;
    let links =
        paths.iter().map(|a| paths.iter().map(|b| Link::between(a, b, is_fine)).collect_vec()).collect_vec();
    let size = |choice: &Vec<usize>| choice.iter().map(|set| key_sets[*set].len()).sum::<usize>();
    let pattern =
        |choice: &[usize]| choice.iter().array_combinations().map(|[a, b]| links[*a][*b]).collect_vec();
    let choices = every(key_sets.len(), writes).sorted_by_key(size).unique_by(|choice| pattern(choice));

    let stampings = if by_arrival { vec![vec![0; writes]] } else { stampings(writes, abilities.time_unit) };
    let deleters =
        (0..if is_fine && abilities.deletes { writes + 1 } else { 1 }).map(|write| write.checked_sub(1));
    let mut seen = HashSet::new();
    let mut cases = Vec::new();
    for (deleter, choice, stamps) in iproduct!(deleters, choices, &stampings) {
        let renamings = (0..writes).permutations(writes).map(|order| {
            let sets = order.iter().map(|write| choice[*write]).collect_vec();
            let writes = order.iter().map(|write| (stamps[*write], Some(*write) == deleter));
            (pattern(&sets), writes.collect_vec())
        });
        if seen.insert(renamings.min()) {
            let keys = |write: usize| key_sets[choice[write]].iter().map(|key| &properties[*key]);
            let write =
                |write: usize| {
                    let is_delete = Some(write) == deleter;
                    let value = patch_of(keys(write), |key| {
                        if is_delete { Value::Null } else { key.value(write as u32 + 1) }
                    });
                    Change::Patch { ts: if by_arrival { unused_stamp(write) } else { stamps[write] }, value }
                };
            let case = Case::of((0..writes).map(write).collect());
            cases.push(case.clone());
            if by_arrival {
                let value = patch_of((0..writes).flat_map(keys), |key| key.value(2 * writes as u32 + 2));
                cases.push(Case { given: vec![Change::Patch { ts: 0, value }], ..case });
            }
        }
    }
    cases
}

/// By arrival no target gets this stamp. It only keeps two writes of equal values from being taken for copies.
pub fn unused_stamp(write: usize) -> i64 {
    write as i64 * SECOND
}

/// Sentences that say how these cases vary.
pub fn describe(abilities: &Abilities, all: &[Case]) -> Vec<String> {
    let mut lines = Vec::new();
    let pairs = all.iter().flat_map(|case| case.writes.iter().array_combinations());
    let relations =
        pairs.map(|[a, b]| relation(&paths(a), &paths(b))).sorted().dedup().map(|relation| match relation {
            Relation::Equal => "equal",
            Relation::Disjoint => "disjoint",
            Relation::Overlapping => "overlapping",
            Relation::SameNames => "the same names on other paths",
        });
    let by_timestamp = abilities.order == Order::Timestamp;
    let finer = [
        (abilities.writes == Writes::Partial, "subsets and siblings"),
        (abilities.deletes, "deletes"),
        (by_timestamp && abilities.time_unit == TimeUnit::Microseconds, "stamps within one millisecond"),
    ];
    let finer = finer.iter().filter(|(applies, _)| *applies).map(|(_, words)| words).join(", ");
    if all.iter().any(|case| case.writes.len() > 1) {
        let stamps = if by_timestamp { " Timestamps: every order, with ties." } else { "" };
        lines.push(format!("Key sets, pair by pair: {}.{stamps}", relations.format(", ")));
        lines.extend((!finer.is_empty()).then(|| format!("With {FINE_WRITES} writes, also: {finer}.")));
    }
    lines.push(match abilities.order {
        Order::Timestamp => "With 1 write, also a timestamp from before the document was made.".to_owned(),
        Order::Arrival => {
            "Each case runs on a fresh document, and on one whose keys already hold values.".to_owned()
        }
    });
    lines
}

/// How one key set relates to another, as finely as the case's size allows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Link {
    relation: Relation,
    is_subset: bool,
    is_superset: bool,
    shares_a_parent: bool,
}

impl Link {
    fn between(a: &Paths<'_>, b: &Paths<'_>, is_fine: bool) -> Self {
        let shares_a_parent =
            a.iter().cartesian_product(b).any(|(a, b)| a.len() > 1 && b.len() > 1 && a[0] == b[0]);
        Self {
            relation: relation(a, b),
            is_subset: is_fine && a.is_subset(b),
            is_superset: is_fine && a.is_superset(b),
            shares_a_parent: is_fine && shares_a_parent,
        }
    }
}

/// Enough properties and key sets for every way that so many writes can relate.
fn universe(abilities: &Abilities, writes: usize) -> (Vec<Property>, Vec<KeySet>) {
    let own = abilities.properties.as_ref();
    if abilities.writes == Writes::Whole {
        let made_up = || vec![Property::counting(&["x"]), Property::counting(&["y"])];
        let all = own.map_or_else(made_up, |own| own.0.clone());
        let set = (0..all.len()).collect();
        return (all, vec![set]);
    }
    let subsets = |keys: std::ops::Range<usize>, most: usize| {
        (1..=most).flat_map(move |size| keys.clone().combinations(size))
    };
    if let Some(own) = own {
        // Flat ones first, and then two siblings, if there are any.
        let flat = own.0.iter().filter(|property| property.path.len() == 1).take(4);
        let nested = own.0.iter().filter(|property| property.path.len() > 1);
        let families = nested.into_group_map_by(|property| &property.path[0]).into_iter();
        let families = families.sorted_by_key(|(parent, family)| (family.len() < 2, *parent));
        let properties = flat.chain(families.flat_map(|(_, family)| family)).take(6).cloned().collect_vec();
        let sets = subsets(0..properties.len(), 2).collect();
        return (properties, sets);
    }
    let flat = ["x", "y", "z", "w"].map(|name| Property::counting(&[name]));
    let nested = iproduct!(["in", "out", "attic"], ["temp", "hum", "lux"])
        .map(|(parent, name)| Property::counting(&[parent, name]));
    let at = |parent: usize, name: usize| flat.len() + 3 * parent + name;
    let mut sets = subsets(0..flat.len(), 2).collect_vec();
    sets.extend([vec![at(0, 0)], vec![at(0, 1)], vec![at(0, 0), at(1, 1)], vec![at(0, 1), at(1, 0)]]);
    if writes > 2 {
        sets.push(vec![at(0, 0), at(0, 1)]);
        // With the three below: two sets that overlap, and that both have the same names as a third.
        sets.push(vec![at(0, 1), at(0, 2), at(1, 0), at(2, 0)]);
        sets.extend((0..3).map(|turn| (0..3).map(|parent| at(parent, (parent + turn) % 3)).collect()));
    }
    (flat.into_iter().chain(nested).collect(), sets)
}

/// Every order of stamps, ties included.
fn stampings(writes: usize, unit: TimeUnit) -> Vec<Vec<i64>> {
    let has_no_gap = |ranks: &Vec<usize>| ranks.iter().all(|rank| *rank == 0 || ranks.contains(&(rank - 1)));
    let ties = |ranks: &Vec<usize>| writes - ranks.iter().unique().count();
    let orders = every(writes, writes).filter(has_no_gap).sorted_by_key(ties).collect_vec();
    let spaced = |start: i64, gap: i64| {
        orders.iter().map(move |ranks| ranks.iter().map(|rank| start + gap * *rank as i64).collect_vec())
    };
    let mut stampings = spaced(0, usual_gap(unit)).collect_vec();
    match writes {
        1 => stampings.push(vec![-62 * SECOND]),
        FINE_WRITES if unit == TimeUnit::Microseconds => {
            stampings.extend(spaced(100, 300).filter(|stamps| stamps.iter().all_unique()))
        }
        _ => {}
    }
    stampings
}

/// Between two stamps whose distance is not the point.
pub fn usual_gap(unit: TimeUnit) -> i64 {
    unit.micros().max(2_000)
}

/// All lists of so many numbers below `limit`.
fn every(limit: usize, length: usize) -> impl Iterator<Item = Vec<usize>> {
    std::iter::repeat_n(0..limit, length).multi_cartesian_product()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explore::stamp;

    #[test]
    fn three_writes_come_in_every_possible_pattern_and_never_twice() {
        let signature = |writes: [&Change; 3]| {
            let pairs = writes.into_iter().array_combinations();
            pairs.map(|[a, b]| (relation(&paths(a), &paths(b)), stamp(a).cmp(&stamp(b)))).collect_vec()
        };
        let cases = cases(&Abilities::default(), &Value::Null, 3);
        let renamed = |case: &Case| {
            case.writes
                .iter()
                .permutations(3)
                .map(|order| signature([order[0], order[1], order[2]]))
                .collect::<HashSet<_>>()
        };
        let all = cases.iter().flat_map(renamed).collect_vec();
        assert!(all.iter().all_unique());

        // Equal sets relate alike to a third, and sets with the same names as a third have the same names.
        use Relation::{Disjoint, Equal, Overlapping, SameNames};
        let is_possible = |three: &Vec<Relation>| match three.iter().sorted().collect_vec()[..] {
            [Equal, b, c] => b == c,
            [Disjoint, SameNames, SameNames] => false,
            _ => true,
        };
        let kinds = [Equal, Disjoint, Overlapping, SameNames];
        let possible = every(4, 3)
            .map(|three| three.iter().map(|kind| kinds[*kind]).collect_vec())
            .filter(is_possible)
            .count();
        let orders_with_ties = 13;
        assert_eq!(all.len(), possible * orders_with_ties);
    }
}
