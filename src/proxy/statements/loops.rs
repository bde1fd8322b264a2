//! Which of a long request's statements are held. Each that is costs a schedule, and so a run of the whole request.

use std::collections::HashMap;

use super::footprint::Footprint;
use crate::database::wire::Label;

/// A request with more steps than this has a loop, and each shape of statement is then held in full only so many times.
const STEPS_IN_FULL: usize = 30;
const STEPS_OF_A_SHAPE: u32 = 3;
/// For each way of holding, so that a loop leaves steps for what follows it.
const MOST_STEPS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// If it commits by itself, that commit may be held too.
    WithCommit,
    /// A race inside the statement would show in the loop's first turns.
    BeforeOnly,
    Never,
}

/// How often one request has sent each statement that matters.
#[derive(Default)]
pub struct Repeats {
    by_fingerprint: HashMap<u64, u32>,
    by_shape: HashMap<u64, u32>,
    held_with_commit: usize,
    held_before_only: usize,
}

impl Repeats {
    pub fn add(&mut self, label: &Label, footprint: &Footprint) -> Hold {
        let count = |counts: &mut HashMap<u64, u32>, key| {
            *counts.entry(key).and_modify(|count| *count += 1).or_insert(1)
        };
        let is_rare = count(&mut self.by_shape, label.shape()) <= STEPS_OF_A_SHAPE;
        // It may be polling, and must then wait for the others.
        let is_repeat = count(&mut self.by_fingerprint, label.fingerprint()) > 1;
        let (held, hold) = match () {
            () if self.held_with_commit < STEPS_IN_FULL || is_rare || is_repeat => {
                (&mut self.held_with_commit, Hold::WithCommit)
            }
            () if footprint.may_collide_in_any_turn(label) => (&mut self.held_before_only, Hold::BeforeOnly),
            () => return Hold::Never,
        };
        *held += 1;
        if *held <= MOST_STEPS { hold } else { Hold::Never }
    }

    /// How often this very statement has been counted.
    pub fn of(&self, label: &Label) -> u32 {
        self.by_fingerprint.get(&label.fingerprint()).copied().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use itertools::Itertools;

    use super::*;
    use crate::database::wire::{Effect, Outcome, Part};

    fn write(text: &str, value: u64) -> Label {
        let (parts, tables) =
            (vec![Part::Text(text.into()), Part::Value(value.into())], BTreeSet::from(["items".into()]));
        Label {
            effect: Effect::Write,
            parts,
            written: tables.clone(),
            tables,
            overwrites: text != "insert",
            ..Label::default()
        }
    }

    /// How the first of two racers is held in a loop of 300 turns, and then at one more statement.
    fn holds(statement: impl Fn(u64, u64) -> Label) -> Vec<(usize, Hold)> {
        let (mut footprint, mut repeats) = (Footprint::default(), Repeats::default());
        for (racer, turn) in (0..2).cartesian_product(0..300) {
            footprint.add(&"doc".into(), racer, &statement(racer, turn), &Outcome::default());
        }
        let sent = (0..300).map(|turn| statement(0, turn)).chain([write("save", 0)]);
        sent.map(|label| repeats.add(&label, &footprint)).dedup_with_count().collect()
    }

    #[test]
    fn a_loop_is_held_where_one_turn_can_collide_and_leaves_steps_for_what_follows() {
        use Hold::{BeforeOnly, Never, WithCommit};
        let own_rows = holds(|racer, turn| write("update", 1000 * racer + turn));
        assert_eq!(own_rows, [(30, WithCommit), (200, BeforeOnly), (70, Never), (1, WithCommit)]);
        let first_turns_only = [(30, WithCommit), (270, Never), (1, WithCommit)];
        assert_eq!(holds(|_, turn| write("update", turn)), first_turns_only);
        assert_eq!(holds(|racer, turn| write("insert", 1000 * racer + turn)), first_turns_only);
    }
}
