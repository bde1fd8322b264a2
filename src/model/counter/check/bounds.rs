//! The sound check, for any amounts: a read lies between what must and what may have taken effect.

use super::{Cause, Counter};
use crate::check::AnomalyKind;
use crate::check::doc::OpId;

/// The sums of some adds' negative and positive amounts.
#[derive(Clone, Copy, Default)]
struct Reach {
    down: i128,
    up: i128,
}

impl Reach {
    fn add(&mut self, amount: i128) {
        self.down += amount.min(0);
        self.up += amount.max(0);
    }
}

pub fn check(counter: &Counter, report: &mut impl FnMut(AnomalyKind, OpId, Cause)) {
    let doc = counter.doc;
    // After each add in order of invocation: its time, and the reach of those that did not fail and that did.
    let (mut possible, mut failed) = (Reach::default(), Reach::default());
    let mut sent = Vec::with_capacity(doc.ops.len());
    let mut step = 0;
    for (id, add) in doc.writes() {
        if add.failed() { &mut failed } else { &mut possible }.add(counter.amount(id));
        sent.push((add.invoked, possible, failed));
        step = gcd(step, counter.amount(id).unsigned_abs() as u64);
    }

    let mut clock = doc.clock();
    let mut acknowledged = Reach::default();
    let mut furthest: Option<(i128, OpId)> = None;
    let mut sound = vec![false; doc.ops.len()];
    for (read, op) in doc.reads() {
        while let Some(done) = clock.next_before(op.invoked) {
            if !doc.op(done).is_read() {
                acknowledged.add(counter.amount(done));
            } else if sound[done as usize] && counter.only_grows {
                furthest = furthest.max(Some((counter.amount(done), done)));
            }
        }
        let is_a_sum = |value: &i128| step <= 1 || value % i128::from(step) == 0;
        let Some(value) = counter.numbers[read as usize].filter(is_a_sum) else {
            report(AnomalyKind::PhantomValue, read, Cause::NoSum);
            continue;
        };
        let in_time = &sent[..sent.partition_point(|&(invoked, ..)| invoked <= op.completed)];
        let (_, possible, failed) = in_time.last().copied().unwrap_or_default();
        let (least, most) = (acknowledged.up + possible.down, acknowledged.down + possible.up);
        let within = |down: i128, up: i128| (down..=up).contains(&value);
        // The mildest cause that explains the value is the one named.
        let kind = if within(least, most) {
            match furthest.filter(|&(earlier, _)| earlier > value) {
                Some((_, earlier)) => report(counter.missing(read), read, Cause::Behind(earlier)),
                None => sound[read as usize] = true,
            }
            continue;
        } else if within(possible.down, possible.up) {
            counter.missing(read)
        } else if within(possible.down + failed.down, possible.up + failed.up) {
            AnomalyKind::FailedWriteVisible
        } else if within(3 * possible.down, 3 * possible.up) {
            AnomalyKind::DuplicateUpdate
        } else {
            AnomalyKind::PhantomValue
        };
        let (least, most) = if counter.sign < 0 { (-most, -least) } else { (least, most) };
        report(kind, read, Cause::Outside { least, most });
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
