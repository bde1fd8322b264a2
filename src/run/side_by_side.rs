//! When the cases of `explore` may run side by side.

use crate::suite::destination::Destination;
use crate::suite::subject::Subject;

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
