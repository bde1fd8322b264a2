//! Once `whole_doc` has found a read that no order explains, finds the write that it should have shown, and why.
//!
//! For example, `r1` shows A and ends, and `r2` then lacks A. The rules and the terms are those of `whole_doc`.

use super::super::index::Index;
use super::super::keys::KeyId;
use super::super::{Due, Link, Violation};
use super::sightings::{Sighting, Sightings};
use super::whole_doc::WholeDoc;
use crate::check::AnomalyKind;
use crate::check::doc::{Doc, OpId};

pub struct TornReads<'a> {
    pub doc: &'a Doc<'a>,
    pub index: &'a Index,
    pub seen: &'a Sightings,
    pub order: &'a WholeDoc,
}

impl TornReads<'_> {
    /// Takes the reason with the shortest proof.
    pub fn violation(&self, read: OpId) -> Violation {
        let Self { doc, seen, order, .. } = *self;
        let lacked_at = self.lacks(read);
        let last_sent = seen.of(read).iter().map(|sighting| sighting.source.write).fold(read, OpId::max);
        let link = |evidence: OpId| match doc.op(evidence).completed {
            _ if evidence == read => Some(Link::Direct),
            ended if ended < doc.op(read).invoked => Some(Link::Direct),
            ended => (ended < doc.op(last_sent).invoked).then_some(Link::Before(last_sent)),
        };
        let shown = |sighting: &Sighting| (sighting.source.write, Some(sighting.read));
        let acknowledged = doc.writes().filter(|(_, write)| write.is_ok()).map(|(write, _)| (write, None));
        let mut evidence =
            seen.of(read).iter().map(shown).chain(acknowledged).chain(seen.all.iter().map(shown));
        let due = evidence.find_map(|(write, seen_by)| {
            let link = link(seen_by.unwrap_or(write))?;
            Some(self.missing_at(read, lacked_at[write as usize]?, Due { write, seen_by, link }))
        });
        due.unwrap_or_else(|| {
            let no_newer =
                seen.all.iter().filter(|sighting| order.newness(sighting.read) <= order.newness(read));
            let mut ahead = no_newer.filter(|sighting| lacked_at[sighting.source.write as usize].is_some());
            self.disagreement(
                read,
                ahead.next().expect("an unexplained read that keeps rule 2 breaks rule 1"),
            )
        })
    }

    /// Another read, which is no newer in sum, shows a write that this one lacks.
    fn disagreement(&self, one: OpId, other: &Sighting) -> Violation {
        let write = other.source.write;
        if let Some(key) = self.lacks(other.read)[write as usize] {
            return self.missing_at(
                other.read,
                key,
                Due { write, seen_by: Some(other.read), link: Link::Direct },
            );
        }
        // Each is newer than the other somewhere. The one that began later is blamed.
        let ahead = |this: OpId, that: OpId| {
            let ranks = self.ranks(that);
            let newer = self.plain(this).find(|sighting| sighting.source.rank > ranks[sighting.key as usize]);
            *newer.expect("a read that is no newer in sum, and newer at one key, is older at another")
        };
        let (earlier, read) = (one.min(other.read), one.max(other.read));
        let missed = ahead(earlier, read);
        let direct = self.doc.op(earlier).completed < self.doc.op(read).invoked;
        let link = if direct { Link::Direct } else { Link::Lacks(ahead(read, earlier).source.write) };
        self.missing_at(read, missed.key, Due { write: missed.source.write, seen_by: Some(earlier), link })
    }

    fn missing_at(&self, read: OpId, key: KeyId, due: Due) -> Violation {
        let found =
            self.plain(read).find(|sighting| sighting.key == key).map(|sighting| sighting.source.write);
        // `each_key` has passed the end state, so even a final read only disagrees with one that overlaps it.
        Violation {
            kind: AnomalyKind::TornRead,
            read,
            path: self.index.keys[key].path,
            due: Some(due),
            found,
        }
    }

    /// By operation: a plain key at which the read lacks that write.
    fn lacks(&self, read: OpId) -> Vec<Option<KeyId>> {
        let (index, ranks) = (self.index, self.ranks(read));
        let mut lacked_at = vec![None; self.doc.ops.len()];
        for leaf in index.leaves_newest_first().iter().filter(|leaf| index.keys[leaf.key].plain) {
            if ranks[leaf.key as usize] < leaf.source.rank {
                lacked_at[leaf.source.write as usize].get_or_insert(leaf.key);
            }
        }
        lacked_at
    }

    /// By key: the rank of the write that the read shows, or 0.
    fn ranks(&self, read: OpId) -> Vec<u32> {
        let mut ranks = vec![0; self.index.keys.all.len()];
        self.plain(read).for_each(|sighting| ranks[sighting.key as usize] = sighting.source.rank);
        ranks
    }

    fn plain(&self, read: OpId) -> impl Iterator<Item = &Sighting> {
        self.seen.of(read).iter().filter(|sighting| self.index.keys[sighting.key].plain)
    }
}
