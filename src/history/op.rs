//! An operation, both its lines together, in few enough bytes to hold millions.

use std::num::NonZeroU32;

use super::Outcome;
use super::values::Payload;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Read,
    Write,
    Add,
    Cas,
}

impl Function {
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Add => "add",
            Self::Cas => "cas",
        }
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        // To a history, an action is a write whose value names it.
        let name = if name == "act" { "write" } else { name };
        [Self::Read, Self::Write, Self::Add, Self::Cas].into_iter().find(|f| f.name() == name)
    }
}

#[derive(Clone, Debug)]
pub struct Op {
    pub f: Function,
    pub outcome: Outcome,
    pub invoked: i64,
    /// When the completion was recorded. The same as `invoked` if the operation was left open.
    pub completed: i64,
    pub open: bool,
    pub applied: Option<bool>,
    pub attempts: Option<NonZeroU32>,
    /// A write's `ts` or an add's `saw`. An `Option` would make every operation 8 bytes longer.
    pub(super) stamp: i64,
    pub(super) stamped: bool,
    pub(super) doc: u32,
    pub(super) process: u32,
    /// One more than its number among the history's errors.
    pub(super) error: Option<NonZeroU32>,
    pub(super) payload: Payload,
}

impl Op {
    pub fn ts(&self) -> Option<i64> {
        (self.stamped && self.f == Function::Write).then_some(self.stamp)
    }

    pub fn saw(&self) -> Option<i64> {
        (self.stamped && self.f == Function::Add).then_some(self.stamp)
    }

    pub fn is_read(&self) -> bool {
        self.f == Function::Read
    }

    pub fn is_ok(&self) -> bool {
        self.outcome == Outcome::Ok
    }

    pub fn failed(&self) -> bool {
        self.outcome == Outcome::Fail
    }

    /// Whether it certainly took effect before `time`. Equal times overlap.
    pub fn acknowledged_before(&self, time: i64) -> bool {
        self.acknowledged_by() < time
    }

    /// The end of time, if it never was.
    pub fn acknowledged_by(&self) -> i64 {
        std::hint::select_unpredictable(self.is_ok(), self.completed, i64::MAX)
    }

    /// How many leaves it wrote or read.
    pub fn leaf_count(&self) -> usize {
        self.payload.len()
    }
}
