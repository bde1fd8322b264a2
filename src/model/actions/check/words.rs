//! A race that fits no order, in sentences.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::Value;

use super::blame::{Blame, Fault};
use super::judge::{Comparison, Race};
use super::masks::STAND_INS;
use super::run::Run;
use super::values::is_count_of_tries;
use crate::client::{Answer, Call};
use crate::model::actions::account::{Answered, Row};
use crate::support::patch::{at, dotted};

const LONGEST_VALUE: usize = 120;

pub struct Words<'a> {
    pub race: Race<'a>,
    pub blame: &'a Blame<'a>,
    /// The racer whose write came last, of those that were not lost.
    pub other: &'a Call,
    /// The lost action is known to have written after it.
    pub lost_wrote_last: bool,
}

impl Run {
    /// An action's name, with its number if it races itself.
    pub fn label(&self, call: &Call) -> String {
        match self.plan.calls.iter().any(|other| other.action == call.action && other != call) {
            true => format!("{}#{}", call.action, call.racer),
            false => call.action.clone(),
        }
    }

    /// How a run's calls ended, under the labels that they have in this one.
    pub fn answered(&self, run: &Run) -> Vec<Answered> {
        let answered = |(call, answer): (&Call, &Answer)| Answered {
            label: self.label(call),
            answer: match &answer.value {
                reply if reply.is_null() || call.is_read() => answer.to_string(),
                reply => format!("{answer}, {}", shown(reply)),
            },
        };
        run.calls().map(answered).collect()
    }

    /// A sentence's first words, led by the actions before the race if there were any.
    pub fn opening(&self, words: &str) -> String {
        let prior = names(self.plan.prior.iter().filter(|call| !call.is_read()));
        // A key or an action keeps its own spelling.
        let is_plain = ["a race ", "two `", "the document "].iter().any(|start| words.starts_with(start));
        match (prior.is_empty(), is_plain) {
            (false, _) => format!("After {prior}, {words}"),
            (true, true) => words[..1].to_uppercase() + &words[1..],
            (true, false) => words.to_owned(),
        }
    }
}

/// Such as "`deposit` and 2 × `join`".
pub fn names<'a>(calls: impl Iterator<Item = &'a Call>) -> String {
    let name = |(count, name)| if count > 1 { format!("{count} × `{name}`") } else { format!("`{name}`") };
    listed(calls.map(|call| &call.action).dedup_with_count().map(name))
}

fn listed(items: impl Iterator<Item = String>) -> String {
    match items.collect_vec().split_last() {
        Some((last, [])) => last.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
        None => String::new(),
    }
}

/// As JSON, with what is masked in words, and short enough for a sentence.
pub fn shown(value: &Value) -> String {
    let text =
        STAND_INS.iter().fold(value.to_string(), |text, name| text.replace(&format!("\"{name}\""), name));
    let end = text.floor_char_boundary(LONGEST_VALUE);
    if end < text.len() { format!("{}…", &text[..end]) } else { text }
}

fn got(answer: &Answer) -> String {
    match answer.status {
        Some(status) => format!("got {status}"),
        None if answer.is_ok() => "succeeded".to_owned(),
        None => format!("failed ({})", answer.text),
    }
}

impl Words<'_> {
    pub fn headline(&self) -> String {
        let what = match &self.blame.fault {
            Fault::Lost(lost) => {
                let (other, lost_got) = (self.name(self.other), got(self.answer(lost)));
                let fate = match self.lost_wrote_last {
                    true => format!("but had no effect in a race with {other}"),
                    false => format!("and {other} undid it"),
                };
                format!("{}: {} {lost_got}, {fate}", self.contrast(), self.name(lost))
            }
            Fault::RefusedButApplied(call) => {
                let (name, got) = (self.name(call), got(self.answer(call)));
                format!("{}: {name} {got}, but its change is there", self.contrast())
            }
            Fault::BothWon => self.both_won(),
            Fault::OtherReply => self.other_reply(),
            Fault::Mixed => self.mixed(),
            Fault::NoOrder => format!("{}: no order of {} gives that", self.contrast(), self.racers()),
        };
        self.race.run.opening(&what) + "."
    }

    /// What the serial orders gave, if all agree, and what to do if the finding is no fault.
    pub fn proof(&self) -> Vec<String> {
        let orders = &self.blame.orders;
        let ends = |order: &Comparison<'_>| match at(&order.read, &self.blame.path) {
            Value::Null if self.blame.path.is_empty() => "the document is gone".to_owned(),
            value => format!("{} ends as {}", self.key(), shown(value)),
        };
        let is_about_answers = matches!(self.blame.fault, Fault::BothWon | Fault::OtherReply);
        let all_succeed = orders.iter().all(|order| order.refused.is_none());
        let end = orders.iter().map(ends).all_equal_value().ok().filter(|_| all_succeed && !is_about_answers);
        let mut sentences = Vec::from_iter(end.map(|end| format!("One at a time, in any order, {end}.")));
        sentences.extend(self.advice());
        sentences
    }

    pub fn row(&self, run: &Run) -> Row {
        let document = self.race.serial.compared(run).unwrap_or_default();
        Row { calls: self.race.run.answered(run), value: at(&document, &self.blame.path).clone(), document }
    }

    fn advice(&self) -> Option<String> {
        let Blame { fault, path, nearest, .. } = self.blame;
        let (action, key) = (&self.other.action, self.key());
        Some(match fault {
            Fault::BothWon if nearest.paths.is_empty() && self.winners_are_one_action() => {
                format!("If a second success does no harm, mark `{action}` as `repeatable`.")
            }
            Fault::Mixed => "No write is missing. If this does no harm, allow `mixed-orders`.".to_owned(),
            Fault::NoOrder if is_count_of_tries(path.last()?) => {
                format!("If {key} counts retries, which only a race has, `ignore` it in the read.")
            }
            _ => return None,
        })
    }

    fn name(&self, call: &Call) -> String {
        if call.is_read() { "the read".to_owned() } else { format!("`{}`", self.race.run.label(call)) }
    }

    fn racers(&self) -> String {
        listed(self.race.run.plan.racers().sorted_by_key(|call| call.racer).map(|call| self.name(call)))
    }

    fn winners(&self) -> impl Iterator<Item = &Call> {
        let won = self.race.run.calls().filter(|(call, answer)| answer.is_ok() && !call.is_read());
        won.map(|(call, _)| call).unique()
    }

    fn winners_are_one_action(&self) -> bool {
        self.winners().map(|call| &call.action).all_equal()
    }

    fn answer(&self, call: &Call) -> &Answer {
        let run = self.race.run;
        &run.answers[run.plan.calls.iter().rposition(|other| other == call).unwrap_or_default()]
    }

    fn key(&self) -> String {
        if self.blame.path.is_empty() { "the document".to_owned() } else { dotted(&self.blame.path) }
    }

    fn contrast(&self) -> String {
        let (raced, path) = (self.race.read(), &self.blame.path);
        let (found, expected) = (at(&raced, path), at(&self.blame.nearest.read, path));
        let values = || format!("is {}, expected {}", shown(found), shown(expected));
        let difference = match (found, expected) {
            (Value::Null, _) if path.is_empty() => "is gone".to_owned(),
            (_, Value::Null) if path.is_empty() => "is still there".to_owned(),
            (Value::Array(found), Value::Array(expected)) => {
                list_difference(found, expected).unwrap_or_else(values)
            }
            _ => values(),
        };
        format!("{} {difference}", self.key())
    }

    fn both_won(&self) -> String {
        let (nearest, winners) = (&self.blame.nearest, self.winners().collect_vec());
        let place = nearest.refused.unwrap_or_default();
        let (loser, refusal) = (&nearest.run.plan.calls[place], &nearest.run.answers[place]);
        let gets =
            refusal.status.map_or(format!("fails ({})", refusal.text), |status| format!("gets {status}"));
        let mut successes = winners.iter().map(|call| got(self.answer(call)));
        let success = successes.all_equal_value().unwrap_or_else(|_| "succeeded".to_owned());
        let all = listed(winners.iter().map(|call| self.name(call)));
        match winners.len() {
            2 if self.winners_are_one_action() && place == 1 => {
                format!("two `{}` both {success}; one at a time, the second {gets}", loser.action)
            }
            1 => format!("{all} {success} in a race of {}; without a race, it {gets}", self.racers()),
            count => {
                let (each, loser) = (if count == 2 { "both" } else { "all" }, self.name(loser));
                format!("{all} {each} {success}; one at a time, no order lets them: {loser} {gets}")
            }
        }
    }

    fn other_reply(&self) -> String {
        let nearest = &self.blame.nearest;
        let action = &nearest.run.plan.calls[nearest.other_reply.unwrap_or_default()].action;
        let replies = |run: &Run| {
            let own = run.calls().filter(|(call, answer)| call.action == *action && !answer.value.is_null());
            listed(own.map(|(_, answer)| shown(&answer.value)))
        };
        let (raced, alone) = (replies(self.race.run), replies(nearest.run));
        format!(
            "`{action}` replied {raced} in a race of {}; one at a time, it replies {alone}",
            self.racers()
        )
    }

    fn mixed(&self) -> String {
        let raced = self.race.read();
        let paths = self.blame.orders.iter().filter_map(|order| order.paths.first()).unique().collect_vec();
        let values =
            listed(paths.iter().map(|path| format!("{} is {}", dotted(path), shown(at(&raced, path)))));
        let each = if paths.len() > 1 { "each" } else { "each value in it" };
        format!("{values}: {each} fits an order of {}, but no order fits them all", self.racers())
    }
}

/// What a list lacks or has too often, where that is all that is wrong with it.
fn list_difference(found: &[Value], expected: &[Value]) -> Option<String> {
    let (in_found, in_expected) = (found.iter().counts(), expected.iter().counts());
    let count = |counts: &HashMap<&Value, usize>, item: &Value| counts.get(item).copied().unwrap_or(0);
    let lacking = expected.iter().find(|item| count(&in_found, item) < count(&in_expected, item));
    let extra = found.iter().find(|item| count(&in_found, item) > count(&in_expected, item));
    let item = lacking.xor(extra)?;
    let times = |count| match count {
        1 => "once".to_owned(),
        2 => "twice".to_owned(),
        count => format!("{count} times"),
    };
    Some(match (count(&in_found, item), count(&in_expected, item)) {
        (0, _) => format!("lacks {}", shown(item)),
        (_, 0) => format!("also has {}", shown(item)),
        (found, expected) => format!("has {} {}, expected {}", shown(item), times(found), times(expected)),
    })
}
