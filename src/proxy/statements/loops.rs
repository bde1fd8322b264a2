//! Which of a long request's statements are held. Each that is costs a schedule, and so a run of the whole request.

use std::collections::HashMap;

use super::footprint::Footprint;
use crate::database::wire::Label;

/// A request with more steps than this has a loop, and each shape of statement is then held in full only so many times.
const STEPS_IN_FULL: usize = 30;
const STEPS_OF_A_SHAPE: u32 = 3;
/// After so many, the rest of a request runs unheld.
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
}

impl Repeats {
    /// Counts a statement that comes after so many steps.
    pub fn add(&mut self, label: &Label, steps: usize, footprint: &Footprint) -> Hold {
        let count = |counts: &mut HashMap<u64, u32>, key| {
            *counts.entry(key).and_modify(|count| *count += 1).or_insert(1)
        };
        let is_rare = count(&mut self.by_shape, label.shape()) <= STEPS_OF_A_SHAPE;
        // It may be polling, and must then wait for the others.
        let is_repeat = count(&mut self.by_fingerprint, label.fingerprint()) > 1;
        match steps {
            ..STEPS_IN_FULL => Hold::WithCommit,
            MOST_STEPS.. => Hold::Never,
            _ if is_rare || is_repeat => Hold::WithCommit,
            _ if footprint.may_collide_in_any_turn(label) => Hold::BeforeOnly,
            _ => Hold::Never,
        }
    }

    /// How often this very statement has been counted.
    pub fn of(&self, label: &Label) -> u32 {
        self.by_fingerprint.get(&label.fingerprint()).copied().unwrap_or_default()
    }
}
