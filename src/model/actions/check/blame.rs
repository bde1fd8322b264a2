//! What went wrong in a race that fits no order, and which action did it.

use itertools::Itertools;
use serde_json::Value;

use super::judge::{Comparison, Race};
use super::serial::NotRun;
use super::values::{Path, differences};
use crate::check::AnomalyKind;
use crate::client::Call;
use crate::history::Outcome;
use crate::support::patch::{at, same};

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
        let path =
            paths.iter().min_by_key(|path| self.serial.counts_changes(path)).cloned().unwrap_or_default();
        let is_version_only = !possible.is_empty()
            && !paths.is_empty()
            && paths.iter().all(|path| self.serial.counts_changes(path));
        let nearest = self.nearest_first()?.swap_remove(nearest);
        Ok(Some(Blame { fault, path, nearest, orders, is_version_only }))
    }

    fn nearest_first(self) -> Result<Vec<Comparison<'a>>, NotRun> {
        let distance = |order: &Comparison<'_>| {
            (order.refused.is_some(), order.paths.len(), order.other_reply.is_some())
        };
        let mut orders = Vec::new();
        for order in self.orders()? {
            orders.extend(self.compare(&order)?.into_iter().min_by_key(distance));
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
        let lost = |loss: &Loss| (Fault::Lost(loss.call.clone()), loss.order, loss.paths.clone());
        let nearest = |fault| (fault, 0, orders[0].paths.clone());
        if let Some(loss) = losses.iter().find(|loss| loss.is_whole) {
            return Ok(lost(loss));
        }
        if let Some(call) = self.applied_refusal()? {
            return Ok(nearest(Fault::RefusedButApplied(call)));
        }
        if self.is_mixed(orders) {
            return Ok(nearest(Fault::Mixed));
        }
        // A key that some order leaves as it was found is no evidence that anything was lost.
        let fits_no_order = |path: &Path| orders.iter().all(|order| order.paths.contains(path));
        let telling = losses.iter().filter(|loss| loss.paths.iter().any(fits_no_order));
        let explains_all = telling.clone().find(|loss| loss.paths == orders[loss.order].paths);
        Ok(match explains_all.or_else(|| telling.clone().find(|loss| loss.order == 0)) {
            Some(loss) => (
                Fault::Lost(loss.call.clone()),
                loss.order,
                loss.paths.iter().filter(|path| fits_no_order(path)).cloned().collect(),
            ),
            None => nearest(Fault::NoOrder),
        })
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
                for without in self.compare_despite_refusals(&rest)? {
                    let is_explained =
                        |path: &&Path| differences(at(&raced, path), at(&without.read, path)).is_empty();
                    let paths = order.paths.iter().filter(is_explained).cloned().collect_vec();
                    if !paths.is_empty() {
                        losses.push(Loss {
                            call: call.clone(),
                            order: index,
                            paths,
                            is_whole: without.paths.is_empty(),
                        });
                    }
                }
            }
        }
        // A key says more than a version does.
        losses.sort_by_key(|loss| loss.paths.iter().all(|path| self.serial.counts_changes(path)));
        Ok(losses)
    }

    fn applied_refusal(self) -> Result<Option<Call>, NotRun> {
        let indices = || 0..self.run.answers.len();
        let succeeded = indices().filter(|index| self.run.answers[*index].is_ok()).collect_vec();
        for refused in indices().filter(|index| self.run.answers[*index].outcome == Outcome::Fail) {
            for order in self.interleavings(&[&succeeded[..], &[refused]].concat()) {
                let is_applied = |run: &Comparison<'_>| {
                    run.paths.is_empty() && run.run.answers.iter().all(|answer| answer.is_ok())
                };
                if self.compare_despite_refusals(&order)?.iter().any(is_applied) {
                    return Ok(Some(self.run.plan.calls[refused].clone()));
                }
            }
        }
        Ok(None)
    }

    fn is_mixed(self, orders: &[Comparison<'a>]) -> bool {
        let raced = self.read();
        orders.iter().flat_map(|order| &order.paths).all(|path| {
            let serial = orders.iter().map(|order| at(&order.read, path)).collect_vec();
            orders.iter().any(|order| {
                !order.paths.iter().any(|other| path.starts_with(other) || other.starts_with(path))
            }) || at(&raced, path).as_array().is_some_and(|items| has_items_of_several(items, &serial))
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

/// Whether a list is as long as every order leaves it, and has only items that some order leaves.
fn has_items_of_several(items: &[Value], lists: &[&Value]) -> bool {
    let lists = lists.iter().map(|list| list.as_array().map_or(&[][..], Vec::as_slice)).collect_vec();
    let count = |list: &[Value], item: &Value| list.iter().filter(|other| same(other, item)).count();
    let has = |list: &[Value], item| count(list, item) >= count(items, item);
    // The same items in another sequence are a reordering that was lost.
    let are_all_in = |list: &[Value]| items.iter().all(|item| has(list, item));
    lists.iter().all(|list| list.len() == items.len() && !are_all_in(list))
        && items.iter().all(|item| lists.iter().any(|list| has(list, item)))
}
