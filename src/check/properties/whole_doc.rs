//! Asks whether one order of the writes explains a document's reads, without searching for it.
//!
//! On plain keys a document only moves forward, so sorting its reads by how new they are gives the only
//! order that they can have. Walking along it, each read must hold:
//!
//! 1. all that the read before it holds;
//! 2. the whole of every write that it shows a part of;
//! 3. every write that was acknowledged or seen before the read began, or before a write that it shows was sent.
//!
//! That is enough. Real time is an interval order, and so is the order that the reads force on the
//! writes, and two interval orders have a cycle together only if they disagree about one pair. Rule 3
//! covers every such pair. Leaving out the other keys cannot make a valid history invalid.

use super::each_key::{EachKey, Sighting};
use super::index::{Index, KeyId, Ranked};
use super::{Due, Link, Violation, refill};
use crate::check::AnomalyKind;
use crate::check::doc::{Doc, OpId};

#[derive(Default)]
pub struct WholeDoc {
    /// The reads, each after a measure of how new it is.
    order: Vec<(u64, OpId)>,
    /// By key: what the current read shows there.
    state: Vec<Ranked>,
    /// By operation: whether an earlier read held the whole write, or all that the read shows. Later ones do too.
    held: Vec<bool>,
}

/// A read lacks `due` at `key`.
struct Gap {
    read: OpId,
    key: KeyId,
    due: Due,
}

impl WholeDoc {
    pub fn check(&mut self, doc: &Doc, index: &Index, seen: &EachKey) -> Result<(), Violation> {
        let Err(Gap { read, key, due }) = self.walk(doc, index, seen) else { return Ok(()) };
        let found = seen.sightings(read).iter().find(|sighting| sighting.key == key);
        let kind = match found {
            _ if doc.final_read != Some(read) => AnomalyKind::TornRead,
            Some(_) => AnomalyKind::StaleValue,
            None => AnomalyKind::LostKey,
        };
        let found = found.map(|sighting| sighting.source.write);
        Err(Violation { kind, read, path: index.key(key).path, due: Some(due), found })
    }

    fn walk(&mut self, doc: &Doc, index: &Index, seen: &EachKey) -> Result<(), Gap> {
        let newness = |read| plain(read, index, seen).map(|sighting| u64::from(sighting.source.rank)).sum();
        self.order.clear();
        self.order.extend(seen.sound_reads.iter().map(|&read| (newness(read), read)));
        self.order.sort_unstable();
        refill(&mut self.state, index.keys.len(), Ranked::default());
        refill(&mut self.held, doc.ops.len(), false);
        let mut clock = doc.clock();
        let (mut previous, mut previous_keys) = (0, 0);
        for at in 0..self.order.len() {
            let read = self.order[at].1;
            let (mut keys, mut kept) = (0, 0);
            for sighting in plain(read, index, seen) {
                let before = std::mem::replace(&mut self.state[sighting.key as usize], sighting.source);
                keys += 1;
                kept += usize::from((1..=sighting.source.rank).contains(&before.rank));
            }
            if kept < previous_keys {
                return Err(crossing(previous, read, doc, index, seen));
            }
            (previous, previous_keys) = (read, keys);

            let mut last_sent = read;
            for sighting in seen.sightings(read) {
                let write = sighting.source.write;
                self.require(read, Due { write, seen_by: Some(read), link: Link::Direct }, index)?;
                last_sent = last_sent.max(write);
            }
            self.held[read as usize] = true;
            while let Some(done) = clock.next_before(doc.op(last_sent).invoked) {
                if self.held[done as usize] {
                    continue;
                }
                let direct = doc.op(done).completed < doc.op(read).invoked;
                let link = if direct { Link::Direct } else { Link::Before(last_sent) };
                if !doc.op(done).is_read() {
                    self.require(read, Due { write: done, seen_by: None, link }, index)?;
                }
                for sighting in seen.sightings(done) {
                    self.require(
                        read,
                        Due { write: sighting.source.write, seen_by: Some(done), link },
                        index,
                    )?;
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn require(&mut self, read: OpId, due: Due, index: &Index) -> Result<(), Gap> {
        if std::mem::replace(&mut self.held[due.write as usize], true) {
            return Ok(());
        }
        let rank = index.ranked(due.write).rank;
        let mut keys = index.leaves(due.write).iter().map(|leaf| leaf.key);
        match keys.find(|&key| index.key(key).plain && self.state[key as usize].rank < rank) {
            Some(key) => Err(Gap { read, key, due }),
            None => Ok(()),
        }
    }
}

fn plain<'a>(read: OpId, index: &'a Index, seen: &'a EachKey) -> impl Iterator<Item = &'a Sighting> {
    seen.sightings(read).iter().filter(|sighting| index.key(sighting.key).plain)
}

/// Two reads of which each is newer than the other somewhere. The one that began later is blamed.
fn crossing(one: OpId, other: OpId, doc: &Doc, index: &Index, seen: &EachKey) -> Gap {
    let ahead = |this: OpId, that: OpId| {
        let mut ranks = vec![0; index.keys.len()];
        plain(that, index, seen).for_each(|sighting| ranks[sighting.key as usize] = sighting.source.rank);
        let newer =
            plain(this, index, seen).find(|sighting| sighting.source.rank > ranks[sighting.key as usize]);
        *newer.expect("a read that is no newer in sum, and newer at one key, is older at another")
    };
    let (earlier, read) = (one.min(other), one.max(other));
    let missed = ahead(earlier, read);
    let direct = doc.op(earlier).completed < doc.op(read).invoked;
    let link = if direct { Link::Direct } else { Link::Lacks(ahead(read, earlier).source.write) };
    Gap { read, key: missed.key, due: Due { write: missed.source.write, seen_by: Some(earlier), link } }
}
