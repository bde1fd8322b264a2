//! Whether some order of a race's actions, one at a time, gives what the race gave.

use itertools::Itertools;
use serde_json::Value;

use super::run::{Plan, Run};
use super::serial::{NotRun, SerialRuns};
use super::values::Path;
use crate::client::{Answer, Call};
use crate::history::Outcome;

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Fits,
    FitsNoOrder,
    /// Says why.
    Unjudged(String),
}

/// Calls of a race, by their index in it.
pub type Order = Vec<usize>;

/// A race, set against the serial runs.
#[derive(Clone, Copy)]
pub struct Race<'a> {
    pub run: &'a Run,
    pub serial: &'a SerialRuns,
}

/// One serial run, set against a race.
#[derive(Clone)]
pub struct Comparison<'a> {
    pub order: Order,
    pub run: &'a Run,
    /// Its last read, in the form that is compared.
    pub read: Value,
    /// The place in the order of the first call that succeeded in the race, but not here.
    pub refused: Option<usize>,
    /// The same for the first whose named reply is another.
    pub other_reply: Option<usize>,
    pub paths: Vec<Path>,
}

impl Comparison<'_> {
    pub fn fits(&self) -> bool {
        self.refused.is_none() && self.other_reply.is_none() && self.paths.is_empty()
    }
}

impl<'a> Race<'a> {
    /// Asks for no more serial runs than it takes to find one that fits.
    pub fn verdict(self) -> Result<Verdict, NotRun> {
        if let Err(why) = &self.run.read {
            return Ok(Verdict::Unjudged(format!("the last read failed: {why}")));
        }
        let mut orders = self.orders()?;
        orders.sort_by_key(|order| self.serial.count(&self.plan(order)) == 0);
        let (raced, mut doubt) = (self.read(), None);
        for order in &orders {
            let mut comparisons = self.compare(order, &raced)?.peekable();
            let has_none = comparisons.peek().is_none();
            if comparisons.any(|comparison| comparison.fits()) {
                return Ok(Verdict::Fits);
            }
            if has_none && !self.has_failed_refusal(order)? {
                doubt = Some(match &self.serial.of(&self.plan(order))?[0].read {
                    Err(why) => format!("the read failed after the same actions one at a time: {why}"),
                    Ok(_) => "the actions before the race did not always get the same answers".to_owned(),
                });
            }
        }
        // Such a request may still be under way, with half of its work done.
        let silent = self.run.calls().find(|(_, answer)| answer.timed_out);
        let doubt = doubt.or(silent.map(|(call, answer)| format!("`{}` got {}", call.action, answer.text)));
        Ok(doubt.map_or(Verdict::FitsNoOrder, Verdict::Unjudged))
    }

    pub fn plan(self, order: &[usize]) -> Plan {
        let Plan { prior, reads_before, calls } = &self.run.plan;
        let calls = order.iter().map(|index| calls[*index].clone()).collect();
        Plan { prior: prior.clone(), reads_before: *reads_before, calls }
    }

    /// Every order that could explain the race. Each has the calls that succeeded, and any of the others.
    pub fn orders(self) -> Result<Vec<Order>, NotRun> {
        let (succeeded, others): (Order, Order) =
            (0..self.run.answers.len()).partition(|index| self.run.answers[*index].is_ok());
        let orders_with = |more: &[usize]| self.interleavings(&[&succeeded[..], more].concat());
        // A refusal that is counted must be counted, unless it is of a kind that only a race gives.
        let mut counted = Order::new();
        for index in others.iter().copied().filter(|index| self.is_counted_refusal(*index)) {
            for order in orders_with(&[&counted[..], &[index]].concat()) {
                if !self.has_failed_refusal(&order)? {
                    counted.push(index);
                    break;
                }
            }
        }
        let optional = others.into_iter().filter(|index| !counted.contains(index));
        Ok(optional.powerset().flat_map(|more| orders_with(&[counted.clone(), more].concat())).collect())
    }

    pub fn is_counted_refusal(self, index: usize) -> bool {
        let answer = &self.run.answers[index];
        answer.outcome == Outcome::Fail && self.serial.refusal_has_effect(&self.run.plan.calls[index], answer)
    }

    /// The orders of these calls in which the parts of each action keep theirs.
    pub fn interleavings(self, indices: &[usize]) -> Vec<Order> {
        let calls = &self.run.plan.calls;
        let firsts = indices.iter().sorted().unique_by(|index| &calls[**index]);
        let orders = firsts.flat_map(|first| {
            let rest = indices.iter().copied().filter(|index| index != first).collect_vec();
            self.interleavings(&rest).into_iter().map(|rest| [vec![*first], rest].concat())
        });
        orders.pad_using(1, |_| Order::new()).collect()
    }

    /// Whether the order has a call that the race refused, and that is never refused in that way there.
    fn has_failed_refusal(self, order: &[usize]) -> Result<bool, NotRun> {
        Ok(!self.serial.of(&self.plan(order))?.iter().any(|run| self.refusals_agree(order, run)))
    }

    fn refusals_agree(self, order: &[usize], serial: &Run) -> bool {
        order.iter().zip(&serial.answers).all(|(index, answer)| {
            let raced = &self.run.answers[*index];
            raced.outcome != Outcome::Fail || answer.is_refused_like(raced)
        })
    }

    /// The race against each run of an order that began in the same state and was read at its end.
    /// `raced` is the race's own [`Self::read`].
    pub fn compare(
        self,
        order: &[usize],
        raced: &Value,
    ) -> Result<impl Iterator<Item = Comparison<'a>>, NotRun> {
        let all = self.compare_despite_refusals(order, raced)?;
        Ok(all.filter(move |comparison| self.refusals_agree(order, comparison.run)))
    }

    pub fn compare_despite_refusals(
        self,
        order: &[usize],
        raced: &Value,
    ) -> Result<impl Iterator<Item = Comparison<'a>>, NotRun> {
        let runs = self.serial.of(&self.plan(order))?.iter();
        let compare = move |run: &'a Run| {
            let read = self.serial.compared(run)?;
            let mut acted = (0..order.len()).filter(|place| self.run.answers[order[*place]].is_ok());
            let refused = acted.clone().find(|place| !self.succeeds(run, *place));
            let other_reply = acted.find(|place| !self.replies_agree(order, run, *place));
            let paths = self.serial.misfits(raced, &read);
            Some(Comparison { order: order.to_vec(), run, read, refused, other_reply, paths })
        };
        Ok(runs.filter(move |run| run.prior_outcomes() == self.run.prior_outcomes()).filter_map(compare))
    }

    /// The race's last read, in the form that is compared.
    pub fn read(self) -> Value {
        self.serial.compared(self.run).unwrap_or_default()
    }

    /// A repeatable action also counts as a success where it finds its work done.
    fn succeeds(self, serial: &Run, place: usize) -> bool {
        let (call, answer) = (&serial.plan.calls[place], &serial.answers[place]);
        let earlier = serial.plan.prior.iter().zip(&serial.prior_answers).chain(serial.calls().take(place));
        let is_repeat = |(other, answer): (&Call, &Answer)| {
            other.action == call.action && other != call && answer.is_ok()
        };
        let is_done = matches!(answer.status, Some(404 | 410)) || earlier.into_iter().any(is_repeat);
        call.is_read()
            || answer.is_ok()
            || is_done && self.serial.action(call).is_some_and(|action| action.repeatable)
    }

    /// What a racing read returns is not compared: it may rightly see an action half done.
    fn replies_agree(self, order: &[usize], serial: &Run, place: usize) -> bool {
        let (call, raced, alone) =
            (&serial.plan.calls[place], &self.run.answers[order[place]], &serial.answers[place]);
        if call.is_read() || !alone.is_ok() {
            return true;
        }
        let shares_alike = |earlier: usize| {
            let (other_raced, other_alone) = (&self.run.answers[order[earlier]], &serial.answers[earlier]);
            serial.plan.calls[earlier].action != call.action
                || !(other_raced.is_ok() && other_alone.is_ok())
                || (other_raced.value == raced.value) == (other_alone.value == alone.value)
        };
        self.serial.compared_reply(call, raced) == self.serial.compared_reply(call, alone)
            && (!self.serial.replies_are_identities(call) || (0..place).all(shares_alike))
    }
}
