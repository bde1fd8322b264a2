//! `junit.xml`: a test suite for each target, and a test case for each cell.

use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::matrix::{group, target_of};
use super::terminal;
use super::words::{self, printable};
use crate::results::summary::{Cell, Standing, Summary};
use crate::support::exit::Exit;

/// The file is green exactly when the run's exit code is 0.
pub fn run(summary: &Summary) -> Result<String> {
    let mut report = Report::new("lostwrite");
    report.time = Duration::try_from_secs_f64(summary.seconds).ok();
    for (target, cells) in group(&summary.cells, |cell| &cell.target) {
        let mut suite = TestSuite::new(printable(target));
        let facts = [("seed", &summary.seed), ("command", &summary.command), ("target", &target_of(&cells))];
        suite.add_properties(facts.map(|(name, fact)| quick_junit::Property::new(name, printable(fact))));
        suite.add_test_cases(cells.into_iter().map(case));
        report.add_test_suite(suite);
    }
    if !summary.skipped.is_empty() {
        let mut suite = TestSuite::new("skipped");
        suite.add_test_cases(summary.skipped.iter().map(|skipped| {
            let mut status = TestCaseStatus::skipped();
            status.set_message(printable(&skipped.reason));
            TestCase::new(printable(&words::skipped_name(skipped)), status)
        }));
        report.add_test_suite(suite);
    }
    if summary.interrupted || (summary.cells.is_empty() && summary.exit() != Exit::Success) {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_type("inconclusive").set_message(words::headline(summary));
        let mut suite = TestSuite::new("lostwrite");
        suite.add_test_case(TestCase::new("the whole run", status));
        report.add_test_suite(suite);
    }
    Ok(report.to_string()?)
}

fn case(cell: &Cell) -> TestCase {
    let standing = cell.standing();
    let status = match standing {
        Standing::Failed | Standing::UnexpectedPass => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Standing::BadSetup | Standing::Unreachable | Standing::Inconclusive => {
            TestCaseStatus::non_success(NonSuccessKind::Error)
        }
        Standing::ExpectedFailure | Standing::Passed => TestCaseStatus::success(),
    };
    // No server version in the name, so that a CI system follows the case across upgrades.
    let mut case = TestCase::new(printable(&words::name(cell)), status);
    case.set_classname(printable(&cell.target));
    case.time = cell.cost.as_ref().and_then(|cost| Duration::try_from_secs_f64(cost.seconds).ok());
    let (name, gist) = (words::look(standing).name, printable(&words::gist(cell)));
    if words::is_surprise(cell) {
        case.status.set_type(name).set_message(gist).set_description(terminal::cell(cell));
    } else {
        let rule = cell.rule.iter().map(|rule| format!("\n{}", printable(&rule.sentence())));
        case.set_system_out(format!("{name}: {gist}{}", rule.collect::<String>()));
    }
    case
}
