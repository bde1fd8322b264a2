//! The exact check, for amounts that are distinct powers of 4: each digit of a read, in base 4, counts one add.
//!
//! A read is then a set of adds, and the argument of `properties::check::timestamp::whole_doc` applies.

use super::{Cause, Counter};
use crate::check::AnomalyKind;
use crate::check::doc::OpId;

/// A set of adds, written as the sum of their amounts.
type Set = u64;

const EVERY_AMOUNT: Set = 0x5555_5555_5555_5555;

pub struct Adds {
    by_digit: [OpId; 32],
    all: Set,
    failed: Set,
}

fn digits(set: Set) -> impl Iterator<Item = usize> {
    let rest = |set: &Set| Some(set & (set - 1)).filter(|&rest| rest != 0);
    std::iter::successors(Some(set).filter(|&set| set != 0), rest)
        .map(|set| set.trailing_zeros() as usize / 2)
}

impl Adds {
    pub fn of(counter: &Counter) -> Option<Self> {
        let mut adds = Self { by_digit: [0; 32], all: 0, failed: 0 };
        for (id, add) in counter.doc.writes() {
            let amount = Set::try_from(counter.amount(id)).ok()?;
            if !amount.is_power_of_two() || amount & EVERY_AMOUNT & !adds.all == 0 {
                return None;
            }
            adds.by_digit[amount.trailing_zeros() as usize / 2] = id;
            adds.all |= amount;
            adds.failed |= if add.failed() { amount } else { 0 };
        }
        Some(adds)
    }

    fn first(&self, set: Set) -> Option<OpId> {
        digits(set).next().map(|digit| self.by_digit[digit])
    }

    pub fn check(&self, counter: &Counter, report: &mut impl FnMut(AnomalyKind, OpId, Cause)) {
        let doc = counter.doc;
        // By operation: the adds that its completion proves to have taken effect.
        let mut proven: Vec<Set> = vec![0; doc.ops.len()];
        for (id, op) in doc.numbered() {
            proven[id as usize] =
                if op.is_read() { self.held(id, counter).unwrap_or(0) } else { counter.amount(id) as Set };
        }
        // Each entry: an operation that proved something new, and all that was proven by then.
        let mut known: Vec<(OpId, Set)> = Vec::new();
        for &(_, id) in doc.completions() {
            let before = known.last().map_or(0, |&(_, set)| set);
            if proven[id as usize] & !before != 0 {
                known.push((id, before | proven[id as usize]));
            }
        }
        let mut sound_reads = Vec::new();
        for (read, op) in doc.reads() {
            let Some(held) = self.held(read, counter) else {
                report(AnomalyKind::PhantomValue, read, Cause::NoSum);
                continue;
            };
            let last_sent = digits(held).map(|digit| self.by_digit[digit]).fold(read, OpId::max);
            let known =
                &known[..known.partition_point(|&(id, _)| doc.op(id).completed < doc.op(last_sent).invoked)];
            let expected = i128::from(known.last().map_or(0, |&(_, set)| set) | held) * counter.sign;
            let lacks = known.iter().find_map(|&(evidence, set)| {
                let add = self.first(set & !held)?;
                let evidence = if doc.op(add).acknowledged_before(op.invoked) { add } else { evidence };
                let later = (doc.op(evidence).completed >= op.invoked).then_some(last_sent);
                Some((counter.missing(read), Cause::Lacks { add, evidence, later, expected }))
            });
            let value = counter.amount(read) as Set;
            let holds = |kind, set: Set| {
                let digit = digits(set).next()?;
                let copies = (value >> (2 * digit) & 3) as u8;
                Some((kind, Cause::Holds { add: self.by_digit[digit], copies, expected }))
            };
            let failed = holds(AnomalyKind::FailedWriteVisible, present(value) & self.failed);
            let doubled = holds(AnomalyKind::DuplicateUpdate, value >> 1 & held);
            let mut wrong = [lacks, failed, doubled].into_iter().flatten().peekable();
            if wrong.peek().is_none() {
                sound_reads.push((held, read));
            }
            wrong.for_each(|(kind, cause)| report(kind, read, cause));
        }
        if let Some((read, cause)) = self.check_chain(sound_reads, counter) {
            report(counter.missing(read), read, cause);
        }
    }

    /// The adds that a read holds, failed ones aside. Nothing, if it has a digit that no add sent in time explains.
    fn held(&self, read: OpId, counter: &Counter) -> Option<Set> {
        let held = present(Set::try_from(counter.numbers[read as usize]?).ok()?);
        let in_time =
            |digit: usize| counter.doc.op(self.by_digit[digit]).invoked <= counter.doc.op(read).completed;
        (held & !self.all == 0 && digits(held).all(in_time)).then_some(held & !self.failed)
    }

    /// Of any two reads, one must hold all that the other does.
    fn check_chain(&self, mut reads: Vec<(Set, OpId)>, counter: &Counter) -> Option<(OpId, Cause)> {
        reads.sort_unstable();
        let pair = reads.windows(2).find(|pair| pair[0].0 & !pair[1].0 != 0)?;
        let (earlier, later) = if pair[0].1 < pair[1].1 { (pair[0], pair[1]) } else { (pair[1], pair[0]) };
        let cause = Cause::Lacks {
            add: self.first(earlier.0 & !later.0)?,
            evidence: earlier.1,
            later: self.first(later.0 & !earlier.0),
            expected: i128::from(earlier.0 | later.0) * counter.sign,
        };
        Some((later.1, cause))
    }
}

/// The adds whose digit is not 0.
fn present(value: u64) -> Set {
    (value | value >> 1) & EVERY_AMOUNT
}
