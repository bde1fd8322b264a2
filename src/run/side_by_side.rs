//! Which work may run beside other work.

use crate::suite::destination::Destination;
use crate::suite::plan::{CellPlan, DEFAULT_CLIENTS, Work};
use crate::suite::subject::{Form, Subject};

/// Each waits for its server much of the time, so there are more of them than cores.
pub fn copies_at_once() -> usize {
    std::thread::available_parallelism().map_or(2, |cores| (2 * cores.get()).min(8))
}

/// Whether copies of a guard, each in a schema of its own, cannot meet each other or anything of the user's.
pub fn copies_cannot_meet(subject: &Subject, destination: &Destination) -> bool {
    destination.url.is_none()
        && destination.conditions.faults.is_empty()
        && subject.program().is_some_and(|guard| guard.keeps_to_its_schema())
}

/// A neighbour slows a cell down. So it has one only if it tests nothing of the user's, and is not there to measure.
pub fn can_share_machine(plan: &CellPlan) -> bool {
    let CellPlan { spec, subject, destination, work, .. } = plan;
    matches!(work, Work::Load)
        && matches!(&subject.form, Form::Guard(guard, _) if guard.is_built_in())
        && spec.sweep.is_none()
        && spec.clients <= DEFAULT_CLIENTS
        && copies_cannot_meet(subject, destination)
}
