//! MongoDB's protocol. A request is one message.

use std::collections::VecDeque;

use bson::{Bson, Document, RawDocument};

use super::wire_commands::{label, outcome};
use crate::database::wire::{Bytes, Framed, Framer, Greeting, Outcome, Reply, Request, Unreadable, whole};

const HEADER: usize = 16;
const OP_REPLY: u64 = 1;
const OP_QUERY: u64 = 2004;
const OP_COMPRESSED: u64 = 2012;
const OP_MSG: u64 = 2013;

const HAS_CHECKSUM: u8 = 1;
const MORE_TO_COME: u8 = 2;

/// The server allows 200 levels. The limit keeps a parser's recursion within the stack.
const DEEPEST: usize = 100;

#[derive(Clone, Copy)]
enum Expected {
    Hello,
    Labelled { in_transaction: bool },
    Other,
}

struct Mongodb {
    greeting: Greeting,
    id: u64,
    has_begun: bool,
    pending: VecDeque<Expected>,
}

pub fn framer(greeting: &Greeting) -> Box<dyn Framer> {
    Box::new(Mongodb { greeting: greeting.clone(), id: 0, has_begun: false, pending: VecDeque::new() })
}

/// A message with its parts found, and none of them decoded.
struct Message<'a> {
    bytes: &'a [u8],
    flags: u8,
    body: &'a RawDocument,
    /// Lists of documents that belong in the body under these names.
    sequences: Vec<(&'a [u8], Bytes<'a>)>,
}

fn document<'a>(input: &mut Bytes<'a>) -> Option<&'a RawDocument> {
    let length = Bytes(input.0).little(4)?;
    RawDocument::from_bytes(input.take(length as usize)?).ok()
}

fn decode(raw: &RawDocument) -> Option<Document> {
    fn is_shallow(raw: &RawDocument, levels: usize) -> bool {
        levels > 0
            && raw.iter().flatten().all(|(_, value)| match value {
                bson::RawBsonRef::Document(inner) => is_shallow(inner, levels - 1),
                bson::RawBsonRef::Array(items) => {
                    RawDocument::from_bytes(items.as_bytes()).is_ok_and(|inner| is_shallow(inner, levels - 1))
                }
                bson::RawBsonRef::JavaScriptCodeWithScope(code) => is_shallow(code.scope, levels - 1),
                _ => true,
            })
    }
    is_shallow(raw, DEEPEST).then(|| raw.try_into().ok())?
}

impl<'a> Message<'a> {
    fn first(input: &'a [u8]) -> Framed<Self> {
        let Some(length) = Bytes(input).little(4) else { return Ok(None) };
        let Some(bytes) = whole(input, length as usize)? else { return Ok(None) };
        match bytes.get(12..).and_then(|rest| Bytes(rest).little(4)).ok_or(Unreadable::Unknown)? {
            OP_COMPRESSED => Err(Unreadable::Compressed),
            operation => Self::parse(bytes, operation).map(Some).ok_or(Unreadable::Unknown),
        }
    }

    fn parse(bytes: &'a [u8], operation: u64) -> Option<Self> {
        let mut rest = Bytes(&bytes[HEADER..]);
        let flags = rest.take(4)?[0];
        let legacy =
            |mut rest| Some(Self { bytes, flags: 0, body: document(&mut rest)?, sequences: Vec::new() });
        match operation {
            OP_REPLY => return rest.take(16).and_then(|_| legacy(rest)),
            OP_QUERY => return rest.until_zero().and_then(|_| rest.take(8)).and_then(|_| legacy(rest)),
            OP_MSG => {}
            _ => return None,
        }
        let (mut body, mut sequences) = (None, Vec::new());
        while rest.0.len() > 4 {
            if rest.byte()? == 0 {
                body = Some(document(&mut rest)?);
            } else {
                let length = rest.little(4)?.checked_sub(4)?;
                let mut sequence = Bytes(rest.take(length as usize)?);
                sequences.push((sequence.until_zero()?, sequence));
            }
        }
        Some(Self { bytes, flags, body: body?, sequences })
    }

    fn is_hello(&self) -> bool {
        let name = self.body.iter().next().and_then(Result::ok).map_or("", |(name, _)| name.as_str());
        name == "hello" || name.eq_ignore_ascii_case("isMaster")
    }

    fn command(&self) -> Option<Document> {
        let mut command = decode(self.body)?;
        for (name, mut sequence) in self.sequences.iter().copied() {
            let documents = std::iter::from_fn(|| decode(document(&mut sequence)?));
            command.insert(String::from_utf8_lossy(name), documents.collect::<Vec<_>>());
        }
        Some(command)
    }

    /// The same message with another body. A reply's body is its last part.
    fn with_body(&self, body: &Document) -> Option<Vec<u8>> {
        let checksum = 4 * usize::from(self.flags & HAS_CHECKSUM);
        let start = self.bytes.len().checked_sub(self.body.as_bytes().len() + checksum)?;
        let mut bytes = [&self.bytes[..start], &body.to_vec().ok()?].concat();
        *bytes.get_mut(HEADER)? &= !(self.flags & HAS_CHECKSUM);
        let length = bytes.len() as u32;
        bytes[..4].copy_from_slice(&length.to_le_bytes());
        Some(bytes)
    }
}

impl Mongodb {
    /// Without the offer of compression, and with the proxy's addresses for the members of a replica set.
    fn greet(&mut self, message: &Message) -> Option<Vec<u8>> {
        let mut hello = decode(message.body)?;
        if let Some(id) = hello.get("connectionId").and_then(|id| id.as_i64().or(id.as_i32().map(i64::from)))
        {
            self.id = id as u64;
        }
        hello.remove("compression");
        let me = hello.get_str("me").ok().map(str::to_owned);
        let reroute = |address: &mut Bson| {
            let Bson::String(address) = address else { return };
            let own = (me.as_ref() == Some(address)).then_some(&self.greeting.own_address);
            if let Some(ours) = self.greeting.members.get(address).or(own) {
                address.clone_from(ours);
            }
        };
        for name in ["me", "primary", "hosts", "passives", "arbiters"] {
            match hello.get_mut(name) {
                Some(Bson::Array(addresses)) => addresses.iter_mut().for_each(reroute),
                Some(address) => reroute(address),
                None => {}
            }
        }
        message.with_body(&hello)
    }
}

impl Framer for Mongodb {
    fn request(&mut self, input: &[u8], wants_label: bool) -> Framed<Request> {
        // As a length, the first bytes of a TLS handshake would be 65 KB or more, which no hello is.
        if !self.has_begun && matches!(input, [0x16, 3, 1..=4, ..]) {
            return Err(Unreadable::Encrypted);
        }
        let Some(message) = Message::first(input)? else { return Ok(None) };
        self.has_begun = true;
        let mut request = Request { length: message.bytes.len(), label: None };
        if message.flags & MORE_TO_COME != 0 {
            return Ok(Some(request));
        }
        let expected = match () {
            () if message.is_hello() => Expected::Hello,
            () if wants_label && self.pending.is_empty() => {
                let label = request.label.insert(label(message.command()));
                Expected::Labelled { in_transaction: label.transaction.is_some() }
            }
            () => Expected::Other,
        };
        self.pending.push_back(expected);
        Ok(Some(request))
    }

    fn reply(&mut self, input: &[u8]) -> Framed<Reply> {
        let Some(message) = Message::first(input)? else { return Ok(None) };
        let mut reply =
            Reply { length: message.bytes.len(), outcome: Some(Outcome::default()), ..Reply::default() };
        match self.pending.front().copied() {
            Some(Expected::Hello) => reply.replacement = self.greet(&message),
            Some(Expected::Labelled { in_transaction }) => {
                reply.outcome = Some(Outcome { in_transaction, ..outcome(message.body) });
            }
            Some(Expected::Other) | None => {}
        }
        if message.flags & MORE_TO_COME == 0 {
            self.pending.pop_front();
        }
        Ok(Some(reply))
    }

    fn is_waiting(&self) -> bool {
        !self.pending.is_empty()
    }

    fn session(&self) -> u64 {
        self.id
    }

    /// No label of MongoDB's allows an added COMMIT: a write to one document is atomic.
    fn own_statement(&mut self, _: &str) -> Vec<u8> {
        Vec::new()
    }

    fn as_autocommit(&self, reply: Vec<u8>, _: Option<&[u8]>) -> Vec<u8> {
        reply
    }
}
