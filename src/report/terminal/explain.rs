//! One failure, told in a few lines.

use std::path::Path;

use itertools::{Itertools, chain};

use super::screen::{Screen, WIDTH, bold, dim, plain, toned, width, wrap};
use crate::report::explanation::{Example, Explanation, OutcomeRow, Outcomes, Step};
use crate::report::words::{self, look, shorten};
use crate::results::summary::{Cell, Standing};

/// Results line up after the statements that are no wider than this.
const STATEMENT_WIDTH: usize = 64;
const CALL_WIDTH: usize = 80;
/// A longer value of a serial order goes below it.
const VALUE_WIDTH: usize = 40;
const RESULT_CHARS: usize = 48;

pub fn heading(screen: &mut Screen, cell: &Cell, gist: &str) {
    let standing = cell.standing();
    let (name, title) = (look(standing).name.to_uppercase(), words::title(cell));
    let fits = name.len() + width(&title) + width(gist) + 6 <= WIDTH;
    let beside = if fits { format!("    {gist}") } else { String::new() };
    screen.title(0, [toned(standing, name), plain("  "), bold(title), plain(beside)]);
    if !fits {
        screen.paragraph(2, gist);
    }
}

pub fn explain(screen: &mut Screen, example: &Example, folder: Option<&Path>) {
    let explanation = Explanation::of(example);
    screen.gap();
    screen.paragraph(2, &explanation.headline);
    match (&explanation.burst, example.trial) {
        (Some(burst), _) => screen.paragraph(2, burst),
        (None, None) if example.cause().is_none() => screen.line(2, format!("In {}:", explanation.origin)),
        (None, _) => {}
    }
    // Where each request is one step of a guard, its timestamp and its keys say it all.
    let shown = explanation.steps.iter().filter(|step| !step.is_final_read).collect_vec();
    let is_proxied = explanation.events.iter().any(|event| !event.calls.is_empty());
    let is_of_actions = example.cause().is_some() && !shown.is_empty();
    let overwrites = !example.has_timestamps() && shown.iter().any(|step| step.mark.is_some());
    let has_steps =
        overwrites || is_proxied || is_of_actions || !shown.iter().map(|step| &step.label).all_unique();
    screen.gap();
    if is_proxied || !is_of_actions {
        events(screen, &explanation, !has_steps);
    }
    if has_steps {
        steps(screen, &shown);
    }
    explanation.outcomes.iter().for_each(|all| outcomes(screen, all));
    if example.trial.is_none() || example.anomaly.loss.is_none() {
        explanation.reasoning.iter().for_each(|sentence| screen.paragraph(4, sentence));
        screen.gap();
    }
    if let Some([expected, found]) = &explanation.contrast {
        screen.line(4, format!("expected  {expected}"));
        screen.line(4, format!("found     {found}"));
    }
    screen.gap();
    explanation.reproduction.iter().for_each(|sentence| screen.paragraph(2, sentence));
    screen.paragraph(2, &format!("The usual fix: {}", explanation.fix));
    if let Some(saved) = example.saved {
        screen.gap();
        screen.line(2, format!("replay: {}", words::replay_command(folder, &saved.file)));
        if let Some(script) = &saved.script {
            screen.line(2, format!("script: {}", folder.unwrap_or(Path::new("")).join(script).display()));
        }
    }
    screen.gap();
}

fn events(screen: &mut Screen, explanation: &Explanation, is_numbered: bool) {
    let mut rows = Vec::new();
    for event in &explanation.events {
        let number = event.number.filter(|_| is_numbered).map(|number| format!("{number}. "));
        let name = number.unwrap_or_default() + &event.label;
        if event.calls.is_empty() {
            rows.push([&name, &event.stamp, &event.action, &event.outcome].map(plain).to_vec());
        }
        let mut lead = [name.as_str(), &event.stamp];
        for line in event.calls.iter().flat_map(|call| wrap(call, CALL_WIDTH)) {
            let [name, stamp] = std::mem::take(&mut lead);
            rows.push(vec![plain(name), plain(stamp), plain(line)]);
        }
    }
    screen.gap();
    screen.table(4, usize::MAX, &rows);
    screen.gap();
}

fn outcomes(screen: &mut Screen, Outcomes { key, raced, serial }: &Outcomes) {
    let ways = chain!(["raced", "one at a time"], std::iter::repeat("or"));
    let all = ways.zip(chain!([raced], serial)).collect_vec();
    let fits = all.iter().all(|(_, outcome)| width(&outcome.value) <= VALUE_WIDTH);
    let rows = all.iter().flat_map(|(way, OutcomeRow { calls, value })| match fits {
        true => vec![vec![plain(*way), plain(calls), plain(value)]],
        false => vec![vec![plain(*way), plain(calls)], vec![plain(""), plain(format!("  {key}: {value}"))]],
    });
    let heading = fits.then(|| vec![plain(""), plain(""), dim(key)]);
    screen.table(4, usize::MAX, &chain!(heading, rows).collect_vec());
    screen.gap();
}

/// A statement that is too long for its line goes on in the next, so that none is cut off.
fn steps(screen: &mut Screen, steps: &[&Step]) {
    let digits =
        steps.iter().filter_map(|step| step.number).max().map_or(0, |last| last.to_string().len() + 2);
    let labels = steps.iter().map(|step| width(&step.label)).max().unwrap_or(0);
    let margin = 4 + digits + labels + 2;
    let room = WIDTH.saturating_sub(margin).max(STATEMENT_WIDTH);
    let texts = steps.iter().map(|step| statement_lines(&step.statement.brief, room)).collect_vec();
    let last_lines = texts.iter().filter_map(|lines| lines.last()).map(|line| width(line));
    let column = last_lines.filter(|&wide| wide <= STATEMENT_WIDTH).max().unwrap_or(0);
    let mut is_ordered = true;
    for (step, lines) in steps.iter().zip(&texts) {
        if step.number.is_none() && std::mem::take(&mut is_ordered) {
            screen.line(4, if digits == 0 { "At once:" } else { "Then at once:" });
        }
        let number = step.number.map(|number| format!("{number}. ")).unwrap_or_default();
        let gap = " ".repeat(labels - width(&step.label) + 2);
        let mut lead = format!("{number:>digits$}{}{gap}", step.label);
        let mut indent = || std::mem::replace(&mut lead, " ".repeat(margin - 4));
        let result = shorten(&step.result, RESULT_CHARS);
        let source = step.source.iter().map(|source| format!(", from {source}")).join("");
        let mark = step.mark.as_ref().map(|mark| format!("  <- {mark}{source}")).unwrap_or_default();
        let tail = width(&result) + 2;
        let (mut last, most) = lines.split_last().map_or(("", &[][..]), |(last, most)| (last.as_str(), most));
        most.iter().for_each(|line| screen.line(4, indent() + line));
        let mut padding = " ".repeat(column.min(room.saturating_sub(tail)).saturating_sub(width(last)) + 2);
        if width(last) + tail > room {
            screen.line(4, indent() + last);
            (last, padding) = ("  →", " ".to_owned());
        }
        screen.spans(4, [plain(indent() + last + &padding), dim(result), toned(Standing::Failed, mark)]);
    }
    screen.gap();
}

/// The condition of a long statement gets a line of its own.
fn statement_lines(text: &str, room: usize) -> Vec<String> {
    let (action, condition) =
        text.split_at(text.rfind(" WHERE ").filter(|_| width(text) > room).unwrap_or(text.len()));
    [wrap(action, room), wrap(condition.trim_start(), room)].concat()
}
