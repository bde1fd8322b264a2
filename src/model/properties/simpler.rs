//! Plainer versions of a failing case: fewer keys, evenly spaced stamps, and no deletes.

use itertools::Itertools;
use serde_json::{Value, json};

use super::cases::usual_gap;
use super::shape::paths;
use crate::client::{TimeUnit, Writes};
use crate::explore::{Case, Cases, stamp};
use crate::history::{Change, Order};
use crate::support::patch::{self, leaves};
use crate::workload::{Abilities, Property};

/// `properties` are those that the user has named, if any.
pub fn simpler<'a>(case: &'a Case, abilities: &Abilities, properties: &[Property]) -> Cases<'a> {
    let fewer_keys = (abilities.writes == Writes::Partial).then(|| fewer_keys(case));
    let plainer_stamps =
        (abilities.order == Order::Timestamp).then(|| plainer_stamps(case, abilities.time_unit));
    Box::new(
        fewer_keys
            .into_iter()
            .flatten()
            .chain(plainer_stamps.into_iter().flatten())
            .chain(no_deletes(case, properties)),
    )
}

/// Drops halves, quarters and so on of the paths, from all writes at once and then from each alone.
/// All at once keeps equal key sets equal.
fn fewer_keys(case: &Case) -> impl Iterator<Item = Case> {
    let all = case.writes.iter().flat_map(paths).unique().collect_vec();
    let everywhere = chunks(all).map(|gone| (None, gone));
    let each = case.writes.iter().enumerate().flat_map(|(index, write)| {
        chunks(paths(write).into_iter().collect()).map(move |gone| (Some(index), gone))
    });
    let without = |(only, gone): (Option<usize>, Vec<Vec<&str>>)| {
        rewrite(case, |write, path, value| {
            (only.is_some_and(|only| only != write) || !gone.iter().any(|gone| gone == path))
                .then(|| value.clone())
        })
    };
    // Two writes with the same names on other paths stay so only if a name goes from both.
    let nested = case.writes.iter().flat_map(paths).filter(|path| path.len() > 1);
    let names = nested.flat_map(|path| [path[0], path[path.len() - 1]]).unique().collect_vec();
    let by_name = names.into_iter().take(8).array_combinations().map(|[a, b]| {
        rewrite(case, |_, path, value| (!path.contains(&a) && !path.contains(&b)).then(|| value.clone()))
    });
    everywhere.chain(each).map(without).chain(by_name).flatten()
}

fn chunks<T: Clone>(items: Vec<T>) -> impl Iterator<Item = Vec<T>> {
    let sizes =
        std::iter::successors(Some(items.len().div_ceil(2)), |size| (*size > 1).then(|| size.div_ceil(2)))
            .filter(|size| *size > 0);
    sizes.flat_map(move |size| items.chunks(size).map(<[T]>::to_vec).collect_vec())
}

/// The case with each leaf replaced or dropped, unless that changes nothing or empties a write.
fn rewrite(case: &Case, leaf: impl Fn(usize, &[&str], &Value) -> Option<Value>) -> Option<Case> {
    let mut rewritten = case.clone();
    for (index, write) in rewritten.writes.iter_mut().enumerate() {
        let Change::Patch { value, .. } = write else { return None };
        let mut kept = json!({});
        for old in leaves(value) {
            if let Some(new) = leaf(index, &old.parts, old.value) {
                *patch::place(&mut kept, &old.parts) = new;
            }
        }
        *value = Some(kept).filter(|kept| *kept != json!({}))?;
    }
    (rewritten != *case).then_some(rewritten)
}

/// Stamps that are evenly spaced and after the creation, without ties and then with them.
/// What stays odd after this is odd for a reason.
fn plainer_stamps(case: &Case, unit: TimeUnit) -> impl Iterator<Item = Case> {
    let stamps = case.writes.iter().map(stamp).collect_vec();
    let arrivals = case.arrivals().into_iter().filter(|racer| *racer < stamps.len()).collect_vec();
    let ranks = |mut order: Vec<usize>| {
        order.sort_by_key(|write| stamps[*write]);
        (0..stamps.len()).map(|write| order.iter().position(|other| *other == write).unwrap_or(0)).collect()
    };
    let untied = [arrivals.clone(), arrivals.into_iter().rev().collect()].map(ranks);
    let tied =
        stamps.iter().map(|ts| stamps.iter().filter(|other| *other < ts).unique().count()).collect_vec();
    untied.into_iter().chain([tied]).filter_map(move |ranks| {
        let mut plainer = case.clone();
        for (write, rank) in plainer.writes.iter_mut().zip(ranks) {
            if let Change::Patch { ts, .. } = write {
                *ts = rank as i64 * usual_gap(unit);
            }
        }
        (plainer != *case).then_some(plainer)
    })
}

/// A delete that could as well be a value is not the cause.
fn no_deletes(case: &Case, properties: &[Property]) -> Option<Case> {
    rewrite(case, |write, path, value| {
        let written = case.writes.iter().filter_map(|write| {
            let Change::Patch { value, .. } = write else { return None };
            Some(patch::at(value, path)).filter(|value| !value.is_null())
        });
        let named = properties.iter().find(|property| property.path == path);
        Some(match (value, named, written.clone().next()) {
            (Value::Null, Some(property), _) => {
                let mut values =
                    (write as u32 + 1..).take(case.writes.len()).map(|number| property.value(number));
                values.find(|value| !written.clone().contains(value)).unwrap_or_default()
            }
            (Value::Null, None, Some(Value::String(_))) => json!(write.to_string()),
            (Value::Null, None, Some(Value::Number(other))) => {
                json!(other.as_i64().unwrap_or_default().saturating_add(1 + write as i64))
            }
            (Value::Null, None, None) => json!(write + 1),
            _ => value.clone(),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_replaces_a_delete_is_a_value_that_the_property_takes() {
        let property = json!({"path": ["speed"], "kind": {"Integer": {"start": 98, "end": 100}}});
        let writes =
            [json!({"speed": 100}), json!({"speed": null})].map(|value| Change::Patch { ts: 0, value });
        let plainer = no_deletes(&Case::of(writes.into()), &[serde_json::from_value(property).unwrap()]);
        let Change::Patch { value, .. } = &plainer.unwrap().writes[1] else { panic!("it is no patch") };
        assert!(matches!(value["speed"].as_i64(), Some(98 | 99)), "{value}");
    }
}
