//! A failure as a script for the database's own shell, to paste into a bug report.

use itertools::Itertools;
use serde_json::Value;

use super::explorer::{Explorer, Trial};
use super::failed_trial::{FailedTrial, labels};
use super::scheduler::READER;
use crate::client::Sent;
use crate::database::Dialect;
use crate::support::patch::dotted;

/// The guard that a script stands in for.
pub struct Scripted<'a> {
    pub guard: &'a str,
    pub dialect: Dialect,
    pub uses_existing_tables: bool,
    /// What made the tables.
    pub setup: &'a [Sent],
}

/// The file extension and the text.
pub fn script(
    explorer: &Explorer<'_>,
    scripted: &Scripted<'_>,
    trial: &Trial,
) -> Option<(&'static str, String)> {
    let (scheduler, setup) = (&explorer.scheduler, scripted.setup);
    let anomaly = FailedTrial::of(trial, &explorer.allow)?.anomaly;
    let shell = &scripted.dialect.database()?.descriptor().shell;
    let mut script = Script { comment: shell.comment, lines: Vec::new() };
    // Without transactions, one connection can play every part.
    let has_several = trial.played.case.is_interleaved()
        && (trial.played.case.holds_commit || scheduler.steps.hold_locks)
        || trial.played.case.has_burst();
    let namespace =
        (!scripted.uses_existing_tables).then(|| format!("lostwrite_{:08x}", rand::random::<u32>()));
    let named = |statement: Option<&str>| Some(statement?.replace("NAME", namespace.as_ref()?));
    let enter = shell.configure.map(str::to_owned).into_iter().chain(named(shell.enter)).collect_vec();

    script.comment(&format!("{}: {}", anomaly.kind, anomaly.rule));
    script.comment(&format!("Found by lostwrite in the guard {}.", scripted.guard));
    script.comment("Values that the application read are written out as it saw them.");
    script.comment(&match has_several {
        true => format!(
            "Open each connection below with `{}`, and paste the parts in this order.",
            shell.interactive
        ),
        false => format!("To run it: {}", shell.batch),
    });
    let opening = enter
        .iter()
        .cloned()
        .chain(scheduler.session_steps.iter().filter_map(|sent| sent.script.clone()))
        .collect_vec();
    script.section(has_several.then_some("connection 0"), "set up");
    script.lines.extend(named(shell.create).into_iter().chain(enter));
    script
        .lines
        .extend(setup.iter().chain(&scheduler.session_steps).filter_map(|sent| sent.script.clone()).unique());

    let (creation, steps) = trial.played.exchanges.split_at(trial.played.creation);
    script.lines.extend(creation.iter().filter_map(|exchange| exchange.sent.script.clone()));
    if trial.played.case.has_burst() {
        script.comment(
            "This is a race: the writes below must run at the same moment, and may take many tries.",
        );
    }
    let mut opened = vec![READER];
    for ((place, label), part) in &steps
        .iter()
        .zip(labels(steps, &anomaly))
        .chunk_by(|(exchange, label)| (exchange.place, label.clone()))
    {
        let connection = format!("connection {place}");
        script.section(
            has_several.then_some(&connection),
            &format!("{} {label}", if place == READER { "read" } else { "write" }),
        );
        if has_several && !opened.contains(&place) {
            opened.push(place);
            script.lines.extend(opening.iter().cloned());
        }
        for (exchange, _) in part {
            script.lines.extend(exchange.sent.script.clone());
            script.comment(&format!("=> {}", exchange.outcome()));
        }
    }
    let shown = |value: &Value| if value.is_null() { "nothing".to_owned() } else { value.to_string() };
    let subject =
        if anomaly.path.is_empty() { String::new() } else { format!(" at {}", dotted(&anomaly.path)) };
    script.lines.push(String::new());
    anomaly.proof.iter().for_each(|line| script.comment(line));
    if anomaly.expected != anomaly.found {
        script.comment(&format!(
            "Expected{subject}: {}. Found: {}.",
            shown(&anomaly.expected),
            shown(&anomaly.found)
        ));
    }
    script.lines.extend(named(shell.drop));
    Some((shell.extension, script.lines.join("\n") + "\n"))
}

struct Script {
    /// What starts a comment.
    comment: &'static str,
    lines: Vec<String>,
}

impl Script {
    fn comment(&mut self, text: &str) {
        // A line break in a key or a value would end the comment.
        let text = text.replace(|c: char| c.is_control() || ['\u{2028}', '\u{2029}'].contains(&c), " ");
        self.lines.push(format!("{} {text}", self.comment));
    }

    fn section(&mut self, connection: Option<&str>, title: &str) {
        self.lines.push(String::new());
        self.comment(
            &connection.map_or_else(|| title.to_owned(), |connection| format!("[{connection}] {title}")),
        );
    }
}
