//! What the searches through a service's statements covered, in words.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::explorer::Trial;
use super::scheduler::Scheduler;
use super::search::{Interleavings, Reach};

#[derive(Default)]
pub struct StatementCoverage {
    /// How many cases were searched so far.
    reaches: BTreeMap<Reach, usize>,
    schedules: usize,
    with_held_commit: usize,
    stuck: usize,
    with_unheld: usize,
    unreachable: usize,
    unordered_cases: usize,
    why_unordered: Option<String>,
}

impl StatementCoverage {
    pub fn add_trial(&mut self, trial: &Trial) {
        let played = &trial.played;
        if played.case.by_statement {
            self.schedules += 1;
            self.with_held_commit += usize::from(played.case.holds_commit && !played.case.racing_read);
            self.stuck += usize::from(played.was_stuck);
            self.with_unheld += usize::from(played.has_unheld);
        }
    }

    /// For a search that has just ended. It is not finished if a failure or the time ended it.
    pub fn add_search(&mut self, search: &Interleavings<'_>, is_finished: bool, scheduler: &Scheduler) {
        if let Some(reach) = search.reach {
            let was_cut_short = reach.was_cut_short || !is_finished;
            *self.reaches.entry(Reach { was_cut_short, ..reach }).or_default() += 1;
            self.unreachable += search.unreachable;
        } else if let Some(Err(reason)) = scheduler.rehearsed() {
            self.unordered_cases += 1;
            self.why_unordered = Some(reason.clone());
        }
    }

    pub fn has_ordered(&self) -> bool {
        !self.reaches.is_empty()
    }

    pub fn sentences(&self) -> Vec<String> {
        let Self { schedules, with_held_commit, stuck, with_unheld, unreachable, unordered_cases, .. } = self;
        let mut lines = Vec::new();
        if self.has_ordered() {
            let searches = self.reaches.iter().filter(|(reach, _)| reach.racers > 1).map(describe).join("; ");
            let searches = if searches.is_empty() { "one request at a time" } else { &searches };
            lines.push(format!(
                "The service's own statements were ordered, in {schedules} schedules: {searches}."
            ));
            if *with_held_commit > 0 {
                lines.push(format!("In {with_held_commit} of them, a statement's own commit was held back."));
            }
            lines.push(format!("{unreachable} orders could not be forced."));
            if *with_unheld > 0 {
                lines.push(format!(
                    "In {with_unheld} schedules a request had too many statements to hold each, so the orders that part its later ones were left out."
                ));
            }
            if *stuck > 0 {
                lines.push(format!(
                    "In {stuck} schedules a request was stuck, as on a mutex, and others went first."
                ));
            }
        }
        if let Some(reason) = &self.why_unordered {
            let scope =
                if self.has_ordered() { format!(" in {unordered_cases} cases") } else { String::new() };
            lines.push(format!("The service's statements were not ordered{scope}, because {reason}."));
        }
        lines
    }
}

fn describe((reach, cases): (&Reach, &usize)) -> String {
    let orders = match reach.most_preemptions {
        None => "order".to_owned(),
        Some(1) => "order with up to 1 preemption".to_owned(),
        Some(most) => format!("order with up to {most} preemptions"),
    };
    let share = if reach.was_cut_short { "not every" } else { "every" };
    format!(
        "for {} requests, {share} {orders} ({cases} {})",
        reach.racers,
        if *cases == 1 { "case" } else { "cases" }
    )
}
