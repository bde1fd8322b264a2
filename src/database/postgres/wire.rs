//! PostgreSQL's protocol. A request is a Query, or all messages up to a Sync or Flush.

use std::collections::{HashMap, VecDeque};

use super::wire_values::bound_values;
use crate::database::Database;
use crate::database::wire::{
    Bytes, Framed, Framer, Greeting, Label, MOST_PREPARED, Outcome, Reply, Request, Unreadable, label_sql,
    whole,
};

const TLS_HANDSHAKE: u8 = 0x16;
const ASKS_FOR_ENCRYPTION: [u64; 2] = [80_877_103, 80_877_104];
/// A serialization failure, a deadlock, and NOWAIT.
const CONFLICTS: [&str; 3] = ["40001", "40P01", "55P03"];

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Opening,
    /// The server answers with one bare byte.
    Negotiating,
    LoggingIn,
    Ready,
    /// The client sends COPY data, until the server is ready again.
    Copying,
}

#[derive(Default)]
struct Prepared {
    text: Vec<u8>,
    types: Vec<u32>,
}

/// A request that has not had its whole reply.
#[derive(Default)]
struct Pending {
    /// After a Flush, how many messages are unanswered. Otherwise the reply ends at ReadyForQuery.
    unanswered: Option<usize>,
    ends_in_sync: bool,
    /// The statements whose parameters' types it asks for.
    described: VecDeque<Vec<u8>>,
    is_labelled: bool,
    outcome: Outcome,
}

#[derive(Default)]
struct Postgres {
    phase: Phase,
    pid: u64,
    in_transaction: bool,
    /// After an error, the server ignores all up to the next Sync.
    is_skipping: bool,
    /// COPY swallowed the Sync of its batch, so the client's next one stands in for it.
    owes_sync: bool,
    /// How much of an unfinished batch has been looked through.
    scanned: usize,
    pending: VecDeque<Pending>,
    prepared: HashMap<Vec<u8>, Prepared>,
}

pub fn framer(_: &Greeting) -> Box<dyn Framer> {
    Box::new(Postgres::default())
}

/// The type and the body of the first message, which takes 5 bytes more than its body.
fn message(input: &[u8]) -> Framed<(u8, &[u8])> {
    let mut head = Bytes(input);
    let (Some(kind), Some(length)) = (head.byte(), head.big(4)) else { return Ok(None) };
    let Some(message) = whole(input, length as usize + 1)? else { return Ok(None) };
    Ok(Some((kind, message.get(5..).ok_or(Unreadable::Unknown)?)))
}

fn messages(mut input: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || message(input).ok()?.inspect(|(_, body)| input = &input[5 + body.len()..]))
}

fn encode(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

fn types(body: &mut Bytes) -> Option<Vec<u32>> {
    (0..body.big(2)?).map(|_| body.array().map(u32::from_be_bytes)).collect()
}

impl Postgres {
    fn opening(&mut self, input: &[u8]) -> Framed<Request> {
        if input.first() == Some(&TLS_HANDSHAKE) {
            return Err(Unreadable::Encrypted);
        }
        let Some(length) = Bytes(input).big(4) else { return Ok(None) };
        let Some(message) = whole(input, length as usize)? else { return Ok(None) };
        let code = message.get(4..).and_then(|rest| Bytes(rest).big(4)).ok_or(Unreadable::Unknown)?;
        if ASKS_FOR_ENCRYPTION.contains(&code) {
            self.phase = Phase::Negotiating;
        } else {
            self.phase = Phase::LoggingIn;
            self.pending.push_back(Pending::default());
        }
        Ok(Some(Request { length: message.len(), label: None }))
    }

    /// Notes what a batch prepares and expects, and labels what it runs.
    fn batch(&mut self, batch: &[u8], wants_label: bool) -> Option<Option<Label>> {
        let (mut pending, mut asked, mut executes, mut last) = (Pending::default(), 0, false, 0);
        let (mut portals, mut labels) = (HashMap::new(), Vec::new());
        for (kind, body) in messages(batch) {
            let mut body = Bytes(body);
            match kind {
                b'Q' if wants_label => labels.push(label_sql(body.until_zero()?, Database::Postgres, &[])),
                b'P' => {
                    if self.prepared.len() == MOST_PREPARED {
                        self.prepared.clear();
                    }
                    let (name, text) = (body.until_zero()?.to_vec(), body.until_zero()?.to_vec());
                    self.prepared.insert(name, Prepared { text, types: types(&mut body)? });
                }
                b'B' if wants_label => {
                    let (portal, name) = (body.until_zero()?, body.until_zero()?);
                    if let Some(Prepared { text, types }) = self.prepared.get(name) {
                        let values = bound_values(body, types)?;
                        portals.insert(portal, label_sql(text, Database::Postgres, &values));
                    }
                }
                b'E' if wants_label => {
                    let label = portals.remove(body.until_zero()?);
                    labels.push(label.unwrap_or_else(|| Label::unknown("an earlier statement")));
                }
                b'D' if body.byte()? == b'S' => pending.described.push_back(body.until_zero()?.to_vec()),
                b'C' if body.byte()? == b'S' => drop(self.prepared.remove(body.until_zero()?)),
                _ => {}
            }
            executes |= kind == b'E';
            asked += usize::from(b"PBEDC".contains(&kind));
            last = kind;
        }
        // Until the Sync a transaction is open, and only then does the server say whether it was a BEGIN.
        self.in_transaction |= executes && last == b'H';
        pending.ends_in_sync = last == b'S';
        match last {
            b'S' if std::mem::take(&mut self.owes_sync) => return Some(None),
            b'S' => self.is_skipping = false,
            _ if self.is_skipping => return Some(None),
            b'Q' | b'F' => {}
            b'H' if asked > 0 => pending.unanswered = Some(asked),
            // These are not answered, or not by themselves.
            _ if asked == 0 => return Some(None),
            _ => return None,
        }
        let mut label = labels.into_iter().reduce(Label::then);
        if let Some(label) = &mut label {
            label.allows_added_commit &= !self.in_transaction && pending.unanswered.is_none();
            pending.is_labelled = true;
        }
        self.pending.push_back(pending);
        Some(label)
    }

    /// Gives an outcome if the client waits for nothing after this message.
    fn answer(&mut self, kind: u8, mut body: Bytes) -> Option<Outcome> {
        if kind == b'Z' {
            self.in_transaction = body.byte() != Some(b'I');
            self.phase = Phase::Ready;
            return self.finish();
        }
        let pending = self.pending.front_mut()?;
        match kind {
            b'K' => self.pid = body.big(4)?,
            b'D' if pending.is_labelled => pending.outcome.absorb(body.0),
            b'C' => {
                let tag = body.until_zero().and_then(|tag| str::from_utf8(tag).ok());
                let count = tag.and_then(|tag| tag.rsplit(' ').next()?.parse().ok());
                pending.outcome.rows = pending.outcome.rows.saturating_add(count.unwrap_or(0));
            }
            b't' => self.prepared.get_mut(&pending.described.pop_front()?)?.types = types(&mut body)?,
            b'G' => {
                self.phase = Phase::Copying;
                self.owes_sync = pending.ends_in_sync;
                return Some(Outcome::default());
            }
            b'E' => {
                let code =
                    std::iter::from_fn(|| body.until_zero()).find_map(|field| field.strip_prefix(b"C"));
                let code = String::from_utf8_lossy(code.unwrap_or_default()).into_owned();
                pending.outcome.is_conflict = CONFLICTS.contains(&code.as_str());
                pending.outcome.error = Some(code);
                pending.unanswered?;
                let outcome = self.finish();
                while self.pending.front().is_some_and(|next| !next.ends_in_sync) {
                    self.pending.pop_front();
                }
                self.is_skipping = self.pending.is_empty();
                return outcome;
            }
            _ => {}
        }
        let unanswered = pending.unanswered.as_mut().filter(|_| b"123TnCIs".contains(&kind))?;
        *unanswered -= 1;
        if *unanswered == 0 { self.finish() } else { None }
    }

    fn finish(&mut self) -> Option<Outcome> {
        Some(Outcome { in_transaction: self.in_transaction, ..self.pending.pop_front()?.outcome })
    }
}

impl Framer for Postgres {
    fn request(&mut self, input: &[u8], wants_label: bool) -> Framed<Request> {
        if matches!(self.phase, Phase::Opening | Phase::Negotiating) {
            return self.opening(input);
        }
        loop {
            let Some((kind, body)) = message(&input[self.scanned..])? else { return Ok(None) };
            self.scanned += 5 + body.len();
            whole(input, self.scanned)?;
            if !b"PBEDC".contains(&kind) {
                break;
            }
        }
        let length = std::mem::take(&mut self.scanned);
        let label = self.batch(&input[..length], wants_label && self.pending.is_empty());
        Ok(Some(Request { length, label: label.ok_or(Unreadable::Unknown)? }))
    }

    fn reply(&mut self, input: &[u8]) -> Framed<Reply> {
        if self.phase == Phase::Negotiating {
            let Some(answer) = input.first() else { return Ok(None) };
            self.phase = Phase::Opening;
            return match answer {
                b'N' => Ok(Some(Reply { length: 1, ..Reply::default() })),
                _ => Err(Unreadable::Encrypted),
            };
        }
        let Some((kind, body)) = message(input)? else { return Ok(None) };
        if kind == b'W' {
            // Replication, in which both sides send as they please.
            return Err(Unreadable::Unknown);
        }
        let outcome = self.answer(kind, Bytes(body));
        Ok(Some(Reply { length: 5 + body.len(), replacement: None, is_unasked: kind == b'A', outcome }))
    }

    fn is_waiting(&self) -> bool {
        self.phase == Phase::Ready && !self.pending.is_empty() && !self.owes_sync
    }

    fn session(&self) -> u64 {
        self.pid
    }

    /// With names of its own: a Query would drop the unnamed statement that the client may be about to run.
    fn own_statement(&mut self, sql: &str) -> Vec<u8> {
        self.pending.push_front(Pending { ends_in_sync: true, ..Pending::default() });
        let messages = [
            encode(b'C', b"Slostwrite\0"),
            encode(b'P', format!("lostwrite\0{sql}\0\0\0").as_bytes()),
            encode(b'B', b"lostwrite\0lostwrite\0\0\0\0\0\0\0"),
            encode(b'E', b"lostwrite\0\0\0\0\0"),
            encode(b'C', b"Plostwrite\0"),
            encode(b'C', b"Slostwrite\0"),
            encode(b'S', b""),
        ];
        messages.concat()
    }

    fn as_autocommit(&self, reply: Vec<u8>, failed_commit: Option<&[u8]>) -> Vec<u8> {
        let error = failed_commit.and_then(|commit| messages(commit).find(|(kind, _)| *kind == b'E'));
        let mend = |(kind, body)| match (kind, error) {
            (b'Z', _) => encode(b'Z', b"I"),
            (b'C', Some((_, error))) => encode(b'E', error),
            _ => encode(kind, body),
        };
        messages(&reply).flat_map(mend).collect()
    }
}
