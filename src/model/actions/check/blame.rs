//! What went wrong in a race that fits no order, and which action did it.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;
use serde_json::Value;

use super::judge::{Comparison, Race};
use super::serial::NotRun;
use super::values::{Path, differences, ends_in_version};
use crate::check::AnomalyKind;
use crate::client::Call;
use crate::history::Outcome;
use crate::support::patch::{at, leaves};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The read is as if this call had not been made.
    Lost(Call),
    /// One at a time, they do not all succeed.
    BothWon,
    /// One at a time, a named reply is another.
    OtherReply,
    /// The read is as if this call had not been refused.
    RefusedButApplied(Call),
    /// Each value is one that some order leaves, but no order leaves them all.
    Mixed,
    NoOrder,
}

pub struct Blame<'a> {
    pub fault: Fault,
    /// The key to name.
    pub path: Path,
    /// The serial run that shows best what should have happened.
    pub nearest: Comparison<'a>,
    /// One run of each order.
    pub orders: Vec<Comparison<'a>>,
    /// Nothing but a version differs.
    pub is_version_only: bool,
}

impl Fault {
    pub fn kind(&self) -> AnomalyKind {
        match self {
            Self::Lost(_) => AnomalyKind::LostAction,
            Self::BothWon | Self::OtherReply => AnomalyKind::BothWon,
            Self::RefusedButApplied(_) => AnomalyKind::FailedWriteVisible,
            Self::Mixed => AnomalyKind::MixedOrders,
            Self::NoOrder => AnomalyKind::NoSerialOrder,
        }
    }
}

impl<'a> Race<'a> {
    /// `writers` are the racers in the order of their last writes. Of two that could each be the lost
    /// one, it is the earlier. Gives nothing if there is no serial run to compare with.
    pub fn blame(self, writers: &[Call]) -> Result<Option<Blame<'a>>, NotRun> {
        let orders = self.nearest_first()?;
        let Some(first) = orders.first() else { return Ok(None) };
        let possible = &orders[..orders.partition_point(|order| order.refused.is_none())];
        let (fault, nearest, paths) = if possible.is_empty() {
            (Fault::BothWon, 0, first.paths.clone())
        } else if first.paths.is_empty() {
            (Fault::OtherReply, 0, Vec::new())
        } else {
            self.explain_read(possible, writers)?
        };
        let path = paths.iter().min_by_key(|path| ends_in_version(path)).cloned().unwrap_or_default();
        let is_version_only = !possible.is_empty() && !paths.is_empty() && paths.iter().all(ends_in_version);
        Ok(Some(Blame { fault, path, nearest: orders[nearest].clone(), orders, is_version_only }))
    }

    fn nearest_first(self) -> Result<Vec<Comparison<'a>>, NotRun> {
        let distance = |order: &Comparison<'_>| {
            (order.refused.is_some(), order.paths.len(), order.other_reply.is_some())
        };
        let (raced, mut orders) = (self.read(), Vec::new());
        for order in self.orders()? {
            orders.extend(self.compare(&order, &raced)?.min_by_key(distance));
        }
        orders.sort_by_key(distance);
        Ok(orders)
    }

    /// The fault, the index of the order that shows it, and the paths at which it does.
    fn explain_read(
        self,
        orders: &[Comparison<'a>],
        writers: &[Call],
    ) -> Result<(Fault, usize, Vec<Path>), NotRun> {
        let losses = self.losses(orders, writers)?;
        // A key that some order leaves as it was found says little about what was lost.
        let misfits = orders.iter().flat_map(|order| &order.paths).counts();
        let telling = |loss: &Loss| {
            loss.paths.iter().filter(|path| misfits.get(path) == Some(&orders.len())).cloned().collect_vec()
        };
        let lost = |loss: &Loss| {
            let paths = Some(telling(loss)).filter(|paths| !paths.is_empty());
            (Fault::Lost(loss.call.clone()), loss.order, paths.unwrap_or_else(|| loss.paths.clone()))
        };
        let nearest = |fault| (fault, 0, orders[0].paths.clone());
        let names_a_key = |loss: &&Loss| !telling(loss).iter().all(ends_in_version);
        if let Some(loss) = losses.iter().filter(|loss| loss.is_whole).min_by_key(|loss| !names_a_key(loss)) {
            return Ok(lost(loss));
        }
        if let Some(call) = self.applied_refusal()? {
            return Ok(nearest(Fault::RefusedButApplied(call)));
        }
        if self.is_mixed(orders, &losses) {
            return Ok(nearest(Fault::Mixed));
        }
        let explains_all = |loss: &Loss| loss.paths == orders[loss.order].paths;
        let blamed =
            losses.iter().filter(|loss| !telling(loss).is_empty() && (explains_all(loss) || loss.order == 0));
        let best = blamed.min_by_key(|loss| (!names_a_key(loss), !explains_all(loss)));
        Ok(best.map_or_else(|| nearest(Fault::NoOrder), lost))
    }

    /// Each way in which leaving one call out of an order explains some of the difference.
    fn losses(self, orders: &[Comparison<'a>], writers: &[Call]) -> Result<Vec<Loss>, NotRun> {
        let (raced, calls) = (self.read(), &self.run.plan.calls);
        let took_effect = |index: &usize| self.run.answers[*index].is_ok() || self.is_counted_refusal(*index);
        let mut losses = Vec::new();
        for call in writers.iter().filter(|call| !call.is_read()) {
            for (index, order) in orders.iter().enumerate() {
                let (own, rest): (Vec<_>, Vec<_>) =
                    order.order.iter().partition(|index| calls[**index] == *call);
                if !own.iter().any(took_effect) {
                    continue;
                }
                for without in self.compare_despite_refusals(&rest, &raced)? {
                    let is_explained =
                        |path: &&Path| differences(at(&raced, path), at(&without.read, path)).is_empty();
                    let paths = order.paths.iter().filter(is_explained).cloned().collect_vec();
                    if !paths.is_empty() {
                        let is_whole = without.paths.is_empty();
                        losses.push(Loss { call: call.clone(), order: index, paths, is_whole });
                    }
                }
            }
        }
        Ok(losses)
    }

    fn applied_refusal(self) -> Result<Option<Call>, NotRun> {
        let (raced, indices) = (self.read(), || 0..self.run.answers.len());
        let succeeded = indices().filter(|index| self.run.answers[*index].is_ok()).collect_vec();
        for refused in indices().filter(|index| self.run.answers[*index].outcome == Outcome::Fail) {
            for order in self.interleavings(&[&succeeded[..], &[refused]].concat()) {
                let is_applied =
                    |serial: Comparison<'_>| serial.paths.is_empty() && serial.run.all_succeeded();
                if self.compare_despite_refusals(&order, &raced)?.any(is_applied) {
                    return Ok(Some(self.run.plan.calls[refused].clone()));
                }
            }
        }
        Ok(None)
    }

    /// Only orders of the same calls can mix. Half of a call whose outcome is unknown is a fault.
    fn is_mixed(self, orders: &[Comparison<'a>], losses: &[Loss]) -> bool {
        let raced = self.read();
        let groups =
            orders.iter().into_group_map_by(|order| order.order.iter().copied().sorted().collect_vec());
        let lost: HashSet<&Path> = losses.iter().flat_map(|loss| &loss.paths).collect();
        groups.values().any(|orders| {
            let misfits =
                orders.iter().map(|order| order.paths.iter().map(Vec::as_slice).collect()).collect_vec();
            orders.iter().flat_map(|order| &order.paths).all(|path| {
                let serial = orders.iter().map(|order| at(&order.read, path)).collect_vec();
                let is_lost = lost.contains(path);
                !misfits.iter().all(|paths| meets_any(path, paths))
                    || !is_lost
                        && at(&raced, path).as_array().is_some_and(|items| has_mixed_items(items, &serial))
            })
        })
    }
}

struct Loss {
    call: Call,
    order: usize,
    paths: Vec<Path>,
    /// The whole read is that of the order without the call.
    is_whole: bool,
}

/// Whether one of the others is at, in or around this path.
fn meets_any<'p>(path: &'p [String], others: &BTreeSet<&'p [String]>) -> bool {
    (0..path.len()).any(|length| others.contains(&path[..length]))
        || others.range(path..).next().is_some_and(|other| other.starts_with(path))
}

/// Whether a list is as long as every order leaves it, and its items hold only values that some order's do.
fn has_mixed_items(items: &[Value], lists: &[&Value]) -> bool {
    let lists = lists.iter().map(|list| list.as_array().map_or(&[][..], Vec::as_slice)).collect_vec();
    let bag = |list: &[Value]| list.iter().map(Value::to_string).sorted().collect_vec();
    let known: HashSet<_> = lists.iter().copied().flatten().flat_map(leaves).collect();
    // The same items in another sequence are a reordering that was lost.
    lists.iter().all(|list| list.len() == items.len() && bag(list) != bag(items))
        && items.iter().flat_map(leaves).all(|leaf| known.contains(&leaf))
}
