//! Finds the properties and the kinds of write that a target never takes, and that were thus never tested.

use std::collections::BTreeMap;

use crate::history::History;
use crate::support::patch::dotted;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Delete,
    Value { path: u32 },
}

pub fn never_accepted(history: &History) -> Vec<String> {
    let writes = || history.ops().iter().filter(|op| !op.is_read());
    let refused_share = writes().filter(|op| !op.is_ok()).count() as f64 / writes().count() as f64;
    if !(refused_share > 0.0 && refused_share < 1.0) {
        return Vec::new();
    }
    // For each part: how many writes had it, the last of them, and whether any was acknowledged.
    let mut parts = BTreeMap::<Part, (i32, Option<usize>, bool)>::new();
    for (number, write) in writes().enumerate() {
        for fact in history.facts(write) {
            let part = if fact.is_absence() { Part::Delete } else { Part::Value { path: fact.path } };
            let (tries, last, was_accepted) = parts.entry(part).or_default();
            *tries += i32::from(last.replace(number) != Some(number));
            *was_accepted |= write.is_ok();
        }
    }
    // A rare key may have met only conflicts, by chance.
    let is_no_chance = |tries: i32| refused_share.powi(tries) * (parts.len() as f64) < 1e-4;
    let never = parts.iter().filter(|(_, (tries, _, was_accepted))| !was_accepted && is_no_chance(*tries));
    never
        .map(|(part, _)| match part {
            Part::Delete => "a delete".to_owned(),
            Part::Value { path } => format!("`{}`", dotted(&history.path(*path))),
        })
        .collect()
}
