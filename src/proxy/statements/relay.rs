//! One of the service's connections.

use std::io::Cursor;
use std::mem::take;
use std::sync::Arc;

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};

use super::attribution::{OpenRequests, RequestId};
use super::held::{Held, Holder, Order};
use crate::database::wire::{Framer, LARGEST_MESSAGE, Label, Outcome, Unreadable};

/// No more is read for a side that has this much still to take.
const BACKLOG: usize = 256 << 10;

/// Why a connection is no longer read message by message.
#[derive(Debug, thiserror::Error)]
enum Stop {
    #[error("one side has closed it")]
    Closed,
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error(transparent)]
    Broken(#[from] io::Error),
}

struct Side {
    stream: TcpStream,
    received: Vec<u8>,
    to_send: Vec<u8>,
}

pub struct Relay {
    service: Side,
    server: Side,
    framer: Box<dyn Framer>,
    requests: Arc<OpenRequests>,
    /// The request whose transaction is open here.
    owner: Option<RequestId>,
}

impl Relay {
    pub async fn run(
        service: TcpStream,
        server: TcpStream,
        framer: Box<dyn Framer>,
        requests: Arc<OpenRequests>,
    ) -> io::Result<()> {
        let side = |stream: TcpStream| {
            stream.set_nodelay(true).map(|()| Side { stream, received: Vec::new(), to_send: Vec::new() })
        };
        let mut relay =
            Self { service: side(service)?, server: side(server)?, framer, requests, owner: None };
        let Err(stop) = relay.read_along().await;
        let ended = match stop {
            Stop::Closed => relay.forward_the_rest().await,
            Stop::Unreadable(reason) => {
                relay.requests.note_unreadable(reason);
                relay.forward_the_rest().await
            }
            Stop::Broken(error) => Err(error),
        };
        if ended.is_err() {
            // A reset is passed on as a reset.
            relay.service.stream.set_zero_linger()?;
            relay.server.stream.set_zero_linger()?;
        }
        ended
    }

    async fn read_along(&mut self) -> Result<std::convert::Infallible, Stop> {
        loop {
            self.take_replies(None)?;
            match self.take_requests()? {
                Some((request, label)) => self.offer(request, label).await?,
                None => self.transfer().await?,
            }
        }
    }

    /// Passes on what the service has sent, up to a statement that some request may own.
    fn take_requests(&mut self) -> Result<Option<(Vec<u8>, Label)>, Unreadable> {
        let is_watched = self.requests.is_watching();
        let mut taken = 0;
        let result = loop {
            // A statement can only be held with no reply under way ahead of its own.
            if is_watched && self.framer.is_waiting() {
                break Ok(None);
            }
            let input = &self.service.received[taken..];
            let request = match self.framer.request(input, is_watched) {
                Ok(Some(request)) => request,
                other => break other.map(|_| None),
            };
            taken += request.length;
            match request.label {
                Some(label) => break Ok(Some((input[..request.length].to_vec(), label))),
                None => self.server.to_send.extend_from_slice(&input[..request.length]),
            }
        };
        self.service.received.drain(..taken);
        result
    }

    /// Passes on what the server has sent. Given somewhere to keep a reply, it stops at that reply's end.
    fn take_replies(&mut self, mut kept: Option<&mut Vec<u8>>) -> Result<Option<Outcome>, Unreadable> {
        let mut taken = 0;
        let result = loop {
            let input = &self.server.received[taken..];
            let reply = match self.framer.reply(input) {
                Ok(Some(reply)) => reply,
                other => break other.map(|_| None),
            };
            taken += reply.length;
            let output =
                kept.as_deref_mut().filter(|_| !reply.is_unasked).unwrap_or(&mut self.service.to_send);
            output.extend_from_slice(reply.replacement.as_deref().unwrap_or(&input[..reply.length]));
            if kept.is_some() && reply.outcome.is_some() {
                break Ok(reply.outcome);
            }
            self.owner = self.owner.filter(|_| reply.outcome.is_none_or(|outcome| outcome.in_transaction));
        };
        self.server.received.drain(..taken);
        result
    }

    /// Reads or writes once, on whichever side is ready.
    async fn transfer(&mut self) -> Result<(), Stop> {
        let has_room =
            |from: &Side, to: &Side| to.to_send.len() < BACKLOG && from.received.len() < 2 * LARGEST_MESSAGE;
        let (hears_service, hears_server) =
            (has_room(&self.service, &self.server), has_room(&self.server, &self.service));
        tokio::select! {
            biased;
            result = self.service.transfer(hears_service) => result,
            result = self.server.transfer(hears_server) => result,
        }
    }

    async fn offer(&mut self, request: Vec<u8>, label: Label) -> Result<(), Stop> {
        let belongs_to_connection = label.transaction.is_none();
        let (held, holder) = Held::new(label, self.framer.session());
        let Some(owner) = self.requests.attribute(held, self.owner) else {
            self.server.to_send.extend(request);
            return Ok(());
        };
        let in_transaction = self.hold(request, holder).await?;
        self.owner = Some(owner).filter(|_| in_transaction && belongs_to_connection);
        Ok(())
    }

    /// Runs a statement as its request orders, and says whether that leaves a transaction open.
    async fn hold(&mut self, request: Vec<u8>, mut holder: Holder) -> Result<bool, Stop> {
        while !self.service.to_send.is_empty() || !self.server.to_send.is_empty() {
            self.transfer().await?;
        }
        let mut reply = Vec::new();
        let outcome = if holder.orders.recv().await == Some(Order::SendInTransaction) {
            // Ending the connection rolls back. Forwarding the rest would pass on a success that has no COMMIT.
            self.run_in_transaction(request, &mut reply, &mut holder).await.map_err(io::Error::other)?
        } else {
            self.exchange(request, &mut reply)
                .await
                .inspect_err(|_| self.service.to_send.append(&mut reply))?
        };
        let in_transaction = outcome.in_transaction;
        holder.outcomes.send(outcome).ok();
        while holder.orders.recv().await.is_some() {}
        self.service.to_send.extend(reply);
        Ok(in_transaction)
    }

    async fn run_in_transaction(
        &mut self,
        request: Vec<u8>,
        reply: &mut Vec<u8>,
        holder: &mut Holder,
    ) -> Result<Outcome, Stop> {
        let begin = self.framer.own_statement("BEGIN");
        if self.exchange(begin, &mut Vec::new()).await?.error.is_some() {
            return self.exchange(request, reply).await;
        }
        let statement = self.exchange(request, reply).await?;
        if statement.error.is_none() {
            holder.outcomes.send(statement.clone()).ok();
            holder.orders.recv().await;
        }
        let (commit, mut answer) = (self.framer.own_statement("COMMIT"), Vec::new());
        let committed = self.exchange(commit, &mut answer).await?;
        *reply = self.framer.as_autocommit(take(reply), committed.error.is_some().then_some(&answer));
        Ok(if statement.error.is_some() { Outcome { in_transaction: false, ..statement } } else { committed })
    }

    async fn exchange(&mut self, request: Vec<u8>, reply: &mut Vec<u8>) -> Result<Outcome, Stop> {
        self.server.to_send.extend(request);
        loop {
            match self.take_replies(Some(reply))? {
                Some(outcome) => return Ok(outcome),
                None if reply.len() > 4 * LARGEST_MESSAGE => return Err(Unreadable::TooLarge.into()),
                None => self.transfer().await?,
            }
        }
    }

    async fn forward_the_rest(&mut self) -> io::Result<()> {
        async fn forward(first: [Vec<u8>; 2], from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
            io::copy(&mut Cursor::new(first.concat()).chain(from), &mut to).await?;
            to.shutdown().await
        }
        let Self { service, server, .. } = self;
        let requests = [take(&mut server.to_send), take(&mut service.received)];
        let replies = [take(&mut service.to_send), take(&mut server.received)];
        let ((from_service, to_service), (from_server, to_server)) =
            (service.stream.split(), server.stream.split());
        // The server's last words, often an error, still go out if it takes no more requests.
        let requests = async { forward(requests, from_service, to_server).await.or(Ok(())) };
        tokio::try_join!(requests, forward(replies, from_server, to_service)).map(drop)
    }
}

impl Side {
    async fn transfer(&mut self, may_read: bool) -> Result<(), Stop> {
        let (mut reader, mut writer) = self.stream.split();
        self.received.reserve(16 << 10);
        tokio::select! {
            biased;
            written = writer.write(&self.to_send), if !self.to_send.is_empty() => drop(self.to_send.drain(..written?)),
            read = reader.read_buf(&mut self.received), if may_read => if read? == 0 {
                return Err(Stop::Closed);
            },
            else => std::future::pending().await,
        }
        Ok(())
    }
}
