//! A statement that waits in the proxy, as its request and its connection each see it.

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::database::wire::{Label, Outcome};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Send,
    /// With a BEGIN ahead of it. Unless it fails, its COMMIT waits for the next order.
    SendInTransaction,
}

/// The request's end. The service gets the reply when this is dropped, and whatever has not been ordered by then
/// is done at once. So nothing stays held when a request ends, in whatever way.
pub struct Held {
    pub label: Label,
    /// Of its connection, on the server.
    pub session: u64,
    pub orders: UnboundedSender<Order>,
    pub outcomes: UnboundedReceiver<Outcome>,
}

/// The connection's end.
pub struct Holder {
    pub orders: UnboundedReceiver<Order>,
    pub outcomes: UnboundedSender<Outcome>,
}

impl Held {
    pub fn new(label: Label, session: u64) -> (Self, Holder) {
        let ((order, orders), (outcome, outcomes)) = (unbounded_channel(), unbounded_channel());
        (Self { label, session, orders: order, outcomes }, Holder { orders, outcomes: outcome })
    }

    pub fn transaction(&self) -> u64 {
        self.label.transaction.unwrap_or(self.session)
    }
}
