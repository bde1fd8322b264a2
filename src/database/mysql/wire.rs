//! MySQL's protocol. A request is one command packet.

use std::collections::{HashMap, VecDeque};

use super::wire_values::{Types, bound_values, integer};
use crate::database::Database;
use crate::database::wire::{
    Bytes, Framed, Framer, Greeting, Label, MOST_PREPARED, Outcome, Reply, Request, Unreadable, label_sql,
    whole,
};

// What the two sides can do.
const COMPRESSION: u64 = 1 << 5 | 1 << 26;
const TLS: u64 = 1 << 11;
const DEPRECATE_EOF: u64 = 1 << 24;
const OPTIONAL_METADATA: u64 = 1 << 25;
const QUERY_ATTRIBUTES: u64 = 1 << 27;

// The state of a session.
const IN_TRANSACTION: u64 = 1;
const AUTOCOMMIT: u64 = 2;
const MORE_RESULTS: u64 = 8;
const HAS_CURSOR: u64 = 0x40;

const QUIT: u8 = 0x01;
const QUERY: u8 = 0x03;
const FIELD_LIST: u8 = 0x04;
const CHANGE_USER: u8 = 0x11;
const BINLOG_DUMPS: [u8; 2] = [0x12, 0x1e];
const PREPARE: u8 = 0x16;
const EXECUTE: u8 = 0x17;
const SEND_LONG_DATA: u8 = 0x18;
const CLOSE: u8 = 0x19;
const FETCH: u8 = 0x1c;

const OK: u8 = 0x00;
const LOCAL_FILE: u8 = 0xfb;
const EOF: u8 = 0xfe;
const ERROR: u8 = 0xff;

/// A changed record under snapshot isolation, a lock timeout, a deadlock, and NOWAIT.
const CONFLICTS: [u64; 4] = [1020, 1205, 1213, 3572];

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Greeting,
    /// The client's next packet says what it can do.
    Choosing,
    LoggingIn,
    Ready,
}

/// What the server sends next for a command.
enum Expected {
    Result,
    Columns(u64),
    EndOfColumns,
    Rows,
    Prepared(Vec<u8>),
    Packets(u64),
}

struct Prepared {
    text: Vec<u8>,
    params: u64,
    /// A client sends them only when they change.
    types: Types,
    /// Some value came ahead of the command that runs it.
    has_long_data: bool,
}

#[derive(Default)]
struct Mysql {
    phase: Phase,
    id: u64,
    abilities: u64,
    status: u64,
    pending: VecDeque<Expected>,
    outcome: Outcome,
    prepared: HashMap<u64, Prepared>,
}

pub fn framer(_: &Greeting) -> Box<dyn Framer> {
    Box::new(Mysql::default())
}

/// With its 4 bytes of header. One that the next packet continues is too large.
fn packet(input: &[u8]) -> Framed<&[u8]> {
    Bytes(input).little(3).map_or(Ok(None), |length| whole(input, 4 + length as usize))
}

/// The rows that an OK packet counts, and the rest from its status on. `body` follows the first byte.
fn ok_packet(mut body: Bytes) -> Option<(u64, Bytes)> {
    let (rows, _) = (integer(&mut body)?, integer(&mut body)?);
    Some((rows, body))
}

impl Mysql {
    /// The greeting without the offers that would make the rest unreadable. An offer of TLS is never taken out.
    fn greet(&mut self, packet: &[u8]) -> Option<Vec<u8>> {
        let mut body = Bytes(&packet[4..]);
        body.byte().filter(|version| *version == 10)?;
        body.until_zero()?;
        self.id = body.little(4)?;
        body.take(9)?;
        let start = packet.len() - body.0.len();
        let (low, _, high, _) = (body.little(2)?, body.take(3)?, body.little(2)?, body.take(11)?);
        self.abilities = low | high << 16;
        let offered = (self.abilities & !(COMPRESSION | OPTIONAL_METADATA)).to_le_bytes();
        let mut greeting = packet.to_vec();
        greeting[start..start + 2].copy_from_slice(&offered[..2]);
        greeting[start + 5..start + 7].copy_from_slice(&offered[2..4]);
        // MariaDB's progress reports, bulk commands and cached metadata.
        greeting[start + 14] &= !0b1_0101;
        Some(greeting)
    }

    fn command(&mut self, mut body: Bytes, wants_label: bool) -> Option<Option<Label>> {
        let has_attributes = self.abilities & QUERY_ATTRIBUTES != 0;
        let mut label = None;
        let expected = match body.byte()? {
            QUERY => {
                if has_attributes {
                    let (count, _) = (integer(&mut body)?, integer(&mut body)?);
                    bound_values(&mut body, count, true, &mut Types::new());
                }
                label = wants_label.then(|| label_sql(body.0, Database::Mysql, &[]));
                Expected::Result
            }
            EXECUTE => {
                let (id, flags, _) = (body.little(4)?, body.byte()?, body.take(4)?);
                if let Some(prepared) = self.prepared.get_mut(&id) {
                    let has_count = has_attributes && (prepared.params > 0 || flags & 8 != 0);
                    let count = if has_count { integer(&mut body)? } else { prepared.params };
                    let values = bound_values(&mut body, count, has_attributes, &mut prepared.types);
                    let values = values.filter(|_| !prepared.has_long_data).unwrap_or_default();
                    prepared.has_long_data = false;
                    label = wants_label.then(|| label_sql(&prepared.text, Database::Mysql, &values));
                } else if wants_label {
                    label = Some(Label::unknown("an earlier statement"));
                }
                Expected::Result
            }
            PREPARE => Expected::Prepared(body.0.to_vec()),
            FETCH | FIELD_LIST => Expected::Rows,
            SEND_LONG_DATA => {
                if let Some(prepared) = self.prepared.get_mut(&body.little(4)?) {
                    prepared.has_long_data = true;
                }
                return Some(None);
            }
            CLOSE => {
                self.prepared.remove(&body.little(4)?);
                return Some(None);
            }
            CHANGE_USER => {
                self.phase = Phase::LoggingIn;
                return Some(None);
            }
            QUIT => return Some(None),
            command if BINLOG_DUMPS.contains(&command) => return None,
            _ => Expected::Packets(1),
        };
        if let Some(label) = &mut label {
            label.allows_added_commit &= self.status & (IN_TRANSACTION | AUTOCOMMIT) == AUTOCOMMIT;
        }
        self.pending.push_back(expected);
        Some(label)
    }

    /// What follows this packet of a reply, if anything does. The outer `None` is a packet that makes no sense.
    fn answer(&mut self, expected: Expected, payload: &[u8]) -> Option<Option<Expected>> {
        let mut body = Bytes(payload);
        let has_eof = self.abilities & DEPRECATE_EOF == 0;
        Some(match (expected, body.byte()?) {
            (_, ERROR) => {
                let code = body.little(2)?;
                self.outcome.error = Some(code.to_string());
                self.outcome.is_conflict = CONFLICTS.contains(&code);
                None
            }
            (Expected::Result, LOCAL_FILE) => return None,
            (Expected::Rows, EOF) if has_eof => self.after_result(body.little(4)? >> 16),
            (Expected::Result, OK) | (Expected::Rows, EOF) => {
                let (rows, mut rest) = ok_packet(body)?;
                self.outcome.rows = self.outcome.rows.saturating_add(rows);
                self.after_result(rest.little(2)?)
            }
            (Expected::Result, _) => Some(Expected::Columns(integer(&mut Bytes(payload))?)),
            (Expected::Columns(..=1), _) => {
                Some(if has_eof { Expected::EndOfColumns } else { Expected::Rows })
            }
            (Expected::Columns(left), _) => Some(Expected::Columns(left - 1)),
            (Expected::EndOfColumns, _) => {
                (body.little(4)? >> 16 & HAS_CURSOR == 0).then_some(Expected::Rows)
            }
            (Expected::Rows, _) => {
                self.outcome.rows = self.outcome.rows.saturating_add(1);
                self.outcome.absorb(payload);
                Some(Expected::Rows)
            }
            (Expected::Prepared(text), _) => {
                let (id, columns, params) = (body.little(4)?, body.little(2)?, body.little(2)?);
                if self.prepared.len() == MOST_PREPARED {
                    self.prepared.clear();
                }
                self.prepared
                    .insert(id, Prepared { text, params, types: Types::new(), has_long_data: false });
                let packets =
                    [columns, params].map(|count| count + u64::from(has_eof && count > 0)).iter().sum();
                (packets > 0).then_some(Expected::Packets(packets))
            }
            (Expected::Packets(left), _) => (left > 1).then(|| Expected::Packets(left - 1)),
        })
    }

    fn after_result(&mut self, status: u64) -> Option<Expected> {
        self.status = status;
        (status & MORE_RESULTS != 0).then_some(Expected::Result)
    }
}

impl Framer for Mysql {
    fn request(&mut self, input: &[u8], wants_label: bool) -> Framed<Request> {
        let Some(packet) = packet(input)? else { return Ok(None) };
        let (mut body, mut label) = (Bytes(&packet[4..]), None);
        match self.phase {
            Phase::Greeting => return Err(Unreadable::Unknown),
            Phase::Choosing => {
                self.abilities &= body.little(4).ok_or(Unreadable::Unknown)?;
                match () {
                    () if self.abilities & TLS != 0 => return Err(Unreadable::Encrypted),
                    () if self.abilities & COMPRESSION != 0 => return Err(Unreadable::Compressed),
                    () if self.abilities & OPTIONAL_METADATA != 0 => return Err(Unreadable::Unknown),
                    () => self.phase = Phase::LoggingIn,
                }
            }
            Phase::LoggingIn => {}
            Phase::Ready => {
                label =
                    self.command(body, wants_label && self.pending.is_empty()).ok_or(Unreadable::Unknown)?;
            }
        }
        Ok(Some(Request { length: packet.len(), label }))
    }

    fn reply(&mut self, input: &[u8]) -> Framed<Reply> {
        let Some(packet) = packet(input)? else { return Ok(None) };
        let mut reply = Reply { length: packet.len(), ..Reply::default() };
        match (self.phase, self.pending.pop_front(), &packet[4..]) {
            (Phase::Greeting, ..) => {
                reply.replacement = Some(self.greet(packet).ok_or(Unreadable::Unknown)?);
                self.phase = Phase::Choosing;
            }
            (_, Some(expected), payload) => {
                match self.answer(expected, payload).ok_or(Unreadable::Unknown)? {
                    Some(next) => self.pending.push_front(next),
                    None => {
                        let in_transaction = self.status & IN_TRANSACTION != 0;
                        reply.outcome = Some(Outcome { in_transaction, ..std::mem::take(&mut self.outcome) });
                    }
                }
            }
            (Phase::LoggingIn, None, [OK, body @ ..]) => {
                self.status =
                    ok_packet(Bytes(body)).and_then(|(_, mut rest)| rest.little(2)).unwrap_or_default();
                self.phase = Phase::Ready;
            }
            (_, None, _) => {}
        }
        Ok(Some(reply))
    }

    fn is_waiting(&self) -> bool {
        !self.pending.is_empty()
    }

    fn session(&self) -> u64 {
        self.id
    }

    fn own_statement(&mut self, sql: &str) -> Vec<u8> {
        self.pending.push_front(Expected::Result);
        let no_attributes: &[u8] = if self.abilities & QUERY_ATTRIBUTES == 0 { &[] } else { &[0, 1] };
        let payload = [&[QUERY], no_attributes, sql.as_bytes()].concat();
        [&(payload.len() as u32).to_le_bytes()[..], &payload].concat()
    }

    fn as_autocommit(&self, mut reply: Vec<u8>, failed_commit: Option<&[u8]>) -> Vec<u8> {
        if let Some(error) = failed_commit {
            return error.to_vec();
        }
        if let Some([OK, body @ ..]) = reply.get(4..)
            && let Some((_, Bytes(rest @ [_, ..]))) = ok_packet(Bytes(body))
        {
            let status = reply.len() - rest.len();
            reply[status] &= !(IN_TRANSACTION as u8);
        }
        reply
    }
}
