//! Narrows down when a write was undone, and so which writes can have undone it.
//!
//! The write was still there when the last read that shows it began, and gone when the first read that lacks it
//! ended. Only what was under way between those two moments can be to blame. If `r1` shows A, then B is written,
//! then `r2` lacks A, then C is written, B is a suspect and C is not, even if the key ends at C's value.

use std::ops::RangeInclusive;

use super::doc::{Doc, OpId};

pub struct Trace {
    pub write: OpId,
    /// What the write did, in words that follow its label: `set it to 3`.
    pub effect: String,
    pub last_seen_by: Option<OpId>,
    pub first_missed_by: OpId,
    /// Every write that can have undone it. The write of the value that was found comes first.
    pub suspects: Vec<OpId>,
    /// Whether it is known to have been undone, and not just ignored.
    pub was_undone: bool,
    pub window: RangeInclusive<i64>,
}

/// A write that the final read lacks.
pub struct Missing {
    pub write: OpId,
    pub effect: String,
    pub witness: OpId,
    /// The only write of the value that the witness shows instead, if there is just one.
    pub found: Option<OpId>,
}

impl Trace {
    /// Of a read, `holds` says whether it certainly shows the write or certainly lacks it. Of another write, it
    /// says `true` if that leaves the same value, and so cannot be to blame.
    pub fn of(doc: &Doc, missing: Missing, holds: impl Fn(OpId) -> Option<bool>) -> Self {
        let Missing { write, effect, witness, found } = missing;
        let (lost, last) = (doc.op(write), doc.op(witness));
        let earlier_reads = || doc.reads().filter(|(_, read)| read.completed < last.invoked);
        let last_seen = earlier_reads().rfind(|&(id, _)| holds(id) == Some(true));
        let due_from = last_seen.map_or(lost.acknowledged_by(), |(_, read)| read.completed);
        let misses = doc.reads().filter(|&(id, read)| read.invoked > due_from && holds(id) == Some(false));
        let first_missed_by = misses.min_by_key(|(_, read)| read.completed).map_or(witness, |(id, _)| id);
        let start = last_seen.map_or(lost.invoked, |(_, read)| read.invoked.max(lost.invoked));
        let end = doc.op(first_missed_by).completed;

        let was_dismissed = lost.applied == Some(false) && last_seen.is_none();
        let suspects = doc.writes().filter(|&(id, other)| {
            let may_have_landed = !other.failed() && (other.applied != Some(false) || found == Some(id));
            let is_in_time = other.invoked <= end && !other.acknowledged_before(start);
            id != write && !was_dismissed && may_have_landed && is_in_time && holds(id) != Some(true)
        });
        let mut suspects: Vec<OpId> = suspects.map(|(id, _)| id).collect();
        suspects.sort_by_key(|&id| found != Some(id));
        let is_replaced = |id: &OpId| suspects.contains(id) && lost.acknowledged_before(doc.op(*id).invoked);
        Self {
            write,
            effect,
            last_seen_by: last_seen.map(|(id, _)| id),
            first_missed_by,
            was_undone: last_seen.is_some() || found.as_ref().is_some_and(is_replaced),
            suspects,
            window: start..=end,
        }
    }
}
