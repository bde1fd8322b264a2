//! One failure, told in a few lines.

use std::path::Path;

use itertools::Itertools;

use super::screen::{Screen, plain};
use crate::check::{Anomaly, Operation, Role};
use crate::explore::FailedTrial;
use crate::report::account::{self, Account};
use crate::report::words::{self, shorten};

pub fn explain(screen: &mut Screen, account: &Account, folder: Option<&Path>) {
    match account.story {
        Some(told) => story(screen, told),
        None => proof(screen, account.anomaly),
    }
    if let Some(saved) = account.saved {
        screen.gap();
        screen.line(2, format!("replay: {}", words::replay_command(folder, &saved.file)));
        if let Some(script) = &saved.script {
            screen.line(2, format!("script: {}", folder.unwrap_or(Path::new("")).join(script).display()));
        }
    }
    screen.gap();
}

pub fn story(screen: &mut Screen, story: &FailedTrial) {
    let anomaly = &story.anomaly;
    let contrast = account::expected_and_found(anomaly);
    screen.gap();
    screen.paragraph(2, &anomaly.rule);
    // Where a key's two values tell it all, the last read adds nothing.
    let self_evident = contrast.is_some() && !anomaly.path.is_empty();
    let mut shown = anomaly.operations.iter().collect_vec();
    if self_evident && shown.iter().filter(|operation| operation.f == "read").count() == 1 {
        shown.pop_if(|last| last.f == "read");
    }
    let interleaved = account::interleaves(story);
    operations(screen, anomaly, &shown, !interleaved);
    if interleaved {
        let steps = story.steps.iter().enumerate().map(|(place, step)| {
            let statement = shorten(&step.statement.split_whitespace().join(" "), 56);
            vec![
                plain(format!("{}.", place + 1)),
                plain(&step.request),
                plain(statement),
                plain(shorten(&step.result, 28)),
            ]
        });
        screen.table(4, usize::MAX, &steps.collect_vec());
        screen.gap();
    }
    if !self_evident {
        reasoning(screen, anomaly);
    }
    values(screen, contrast);
    if let Some(reproduction) = account::reproduction(story) {
        screen.gap();
        screen.paragraph(2, &reproduction);
    }
}

fn proof(screen: &mut Screen, anomaly: &Anomaly) {
    screen.gap();
    screen.paragraph(2, &anomaly.rule);
    if let Some(document) = account::document(anomaly) {
        screen.line(2, format!("On {document}:"));
    }
    let named = anomaly.operations.iter().filter(|operation| operation.role != Role::Context).collect_vec();
    operations(screen, anomaly, &named, true);
    reasoning(screen, anomaly);
    values(screen, account::expected_and_found(anomaly));
}

fn operations(screen: &mut Screen, anomaly: &Anomaly, operations: &[&Operation], numbered: bool) {
    let rows = operations.iter().enumerate().map(|(place, operation)| {
        let label = &operation.label;
        vec![
            plain(if numbered { format!("{}. {label}", place + 1) } else { label.clone() }),
            plain(account::stamp(anomaly, operation)),
            plain(account::short_action(anomaly, operation, 56)),
            plain(account::outcome(operation)),
        ]
    });
    screen.gap();
    screen.table(4, usize::MAX, &rows.collect_vec());
    screen.gap();
}

fn reasoning(screen: &mut Screen, anomaly: &Anomaly) {
    for sentence in &anomaly.proof {
        screen.paragraph(4, sentence);
    }
    screen.gap();
}

fn values(screen: &mut Screen, contrast: Option<[String; 2]>) {
    if let Some([expected, found]) = contrast {
        screen.line(4, format!("expected  {expected}"));
        screen.line(4, format!("found     {found}"));
    }
}
