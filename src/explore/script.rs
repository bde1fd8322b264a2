//! A failure as a script for the database's own shell, to paste into a bug report.

use itertools::Itertools;
use serde_json::Value;

use super::scheduler::{READER, Scheduler, Trial};
use super::story::{FailedTrial, labels};
use crate::client::Sent;
use crate::database::Dialect;
use crate::support::patch::dotted;

/// The file extension and the text.
pub fn script(scheduler: &Scheduler<'_>, setup: &[Sent], trial: &Trial) -> Option<(&'static str, String)> {
    let program = scheduler.subject.program()?;
    let anomaly = FailedTrial::of(trial, &scheduler.options.allow)?.anomaly;
    let dialect = program.dialect;
    let mut script = Script { dialect, lines: Vec::new() };
    // Without transactions, one connection can play every part.
    let has_several = trial.case.is_interleaved() && (trial.case.holds_commit || program.has_transaction())
        || trial.case.has_burst();
    let namespace =
        (!program.works_in_existing_tables()).then(|| format!("lostwrite_{:08x}", rand::random::<u32>()));
    let shell = Shell::of(dialect, namespace.as_deref());

    script.comment(&format!("{}: {}", anomaly.kind, anomaly.rule));
    script.comment(&format!("Found by lostwrite in the guard {}.", scheduler.subject.name));
    script.comment("Values that the application read are written out as it saw them.");
    script.comment(&match has_several {
        true => format!(
            "Open each connection below with `{}`, and paste the parts in this order.",
            shell.interactive
        ),
        false => format!("To run it: {}", shell.batch),
    });
    let opening = shell
        .enter
        .iter()
        .cloned()
        .chain(scheduler.session_steps.iter().filter_map(|sent| sent.script.clone()))
        .collect_vec();
    script.section(has_several.then_some("connection 0"), "set up");
    script.lines.extend(shell.create.into_iter().chain(shell.enter));
    script
        .lines
        .extend(setup.iter().chain(&scheduler.session_steps).filter_map(|sent| sent.script.clone()).unique());

    let (creation, steps) = trial.exchanges.split_at(trial.creation);
    script.lines.extend(creation.iter().filter_map(|exchange| exchange.sent.script.clone()));
    if trial.case.has_burst() {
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
    script.lines.extend(shell.drop);
    Some((if dialect.is_sql() { "sql" } else { "js" }, script.lines.join("\n") + "\n"))
}

struct Script {
    dialect: Dialect,
    lines: Vec<String>,
}

impl Script {
    fn comment(&mut self, text: &str) {
        // A line break in a key or a value would end the comment.
        let text = text.replace(|c: char| c.is_control() || ['\u{2028}', '\u{2029}'].contains(&c), " ");
        self.lines.push(format!("{} {text}", if self.dialect.is_sql() { "--" } else { "//" }));
    }

    fn section(&mut self, connection: Option<&str>, title: &str) {
        self.lines.push(String::new());
        self.comment(
            &connection.map_or_else(|| title.to_owned(), |connection| format!("[{connection}] {title}")),
        );
    }
}

/// How a database's own shell is run, and how it gets a place of its own to work in.
struct Shell {
    batch: &'static str,
    interactive: &'static str,
    create: Option<String>,
    /// For each connection.
    enter: Vec<String>,
    drop: Option<String>,
}

impl Shell {
    fn of(dialect: Dialect, namespace: Option<&str>) -> Self {
        let named = |statement: &str| namespace.map(|name| statement.replace("NAME", name));
        let (batch, interactive, create, always, enter, drop) = match dialect {
            Dialect::Postgres => (
                "psql URL -f FILE",
                "psql URL",
                named("CREATE SCHEMA NAME;"),
                Some("SET TIME ZONE 'UTC';"),
                named("SET search_path TO NAME;"),
                named("DROP SCHEMA NAME CASCADE;"),
            ),
            Dialect::Mysql => (
                "mysql < FILE",
                "mysql",
                named("CREATE DATABASE NAME CHARACTER SET utf8mb4;"),
                Some("SET NAMES utf8mb4, time_zone = '+00:00';"),
                named("USE NAME;"),
                named("DROP DATABASE NAME;"),
            ),
            Dialect::Mongodb => (
                "mongosh URL FILE",
                "mongosh URL",
                None,
                None,
                named("db = db.getSiblingDB(\"NAME\");"),
                named("db.dropDatabase();"),
            ),
            Dialect::Sqlite | Dialect::Http => (
                "sqlite3 < FILE",
                "sqlite3 -cmd '.timeout 600000' new.db",
                named("PRAGMA journal_mode = WAL;"),
                None,
                None,
                None,
            ),
        };
        Self {
            batch,
            interactive,
            create,
            enter: always.map(str::to_owned).into_iter().chain(enter).collect(),
            drop,
        }
    }
}
