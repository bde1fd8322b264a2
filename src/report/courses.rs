//! A trend, put into words.

use itertools::Itertools;

use super::words::{count, gist, moment, number};
use crate::results::trend::{Course, Run, Trend};

pub fn headline(trend: &Trend) -> String {
    let steady = trend.courses.iter().filter(|course| course.is_steady()).count();
    let runs = count(trend.runs.len() as u64, "run");
    let others = count((trend.courses.len() - steady) as u64, "cell");
    format!(
        "Over {runs}, {others} changed or needed attention and {} stayed as expected.",
        number(steady as u64)
    )
}

/// When a run began, as exactly as it takes to tell it from the others.
pub fn run_name(trend: &Trend, run: &Run) -> String {
    let Some(minute) = moment(run.started) else { return run.name.clone() };
    let alike = |seconds: i64| {
        let period = |run: &Run| run.started.as_second().div_euclid(seconds);
        trend.runs.iter().filter(|other| period(other) == period(run)).count()
    };
    match (alike(60), alike(1)) {
        (1, _) => minute,
        (_, 1) => run.started.strftime("%Y-%m-%d %H:%M:%S UTC").to_string(),
        _ => format!("{minute} ({})", run.name),
    }
}

/// When a cell first failed, and whether it still does.
pub fn course(trend: &Trend, course: &Course) -> String {
    let cell = &course.cell;
    let doubt = (!cell.is_conclusive()).then(|| format!("Its last run has no verdict: {}", gist(cell)));
    [failures(trend, course)].into_iter().chain(doubt).join(" ")
}

fn failures(trend: &Trend, course: &Course) -> String {
    let when = |run: usize| run_name(trend, &trend.runs[run]);
    let runs = count(course.results.len() as u64, "run");
    let Some(first) = course.first_failure() else { return format!("No failure in {runs}.") };
    let (began, failures) = (when(first), course.failures());
    match course.failing_since() {
        Some(since) if since == first => format!("Failing since {began}."),
        Some(since) => {
            format!("First failed {began}, and failing again since {}: {failures} of {runs}.", when(since))
        }
        None => format!("First failed {began}, and passes now. It failed {failures} of {runs}."),
    }
}
