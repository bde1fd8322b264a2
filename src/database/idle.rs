//! Connections that one cell leaves for the next, on a throw-away server.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

type Resetting = AbortOnDropHandle<Option<Box<dyn Any + Send>>>;

/// All are of the one type that the server's backend keeps.
#[derive(Clone, Default)]
pub struct IdleConnections(Arc<Mutex<Vec<Resetting>>>);

impl IdleConnections {
    /// `reset` gives the connection if it is as good as new. It starts at once, so that locks are let go.
    pub(super) fn keep<C: Send + 'static>(&self, reset: impl Future<Output = Option<C>> + Send + 'static) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let resetting = runtime.spawn(async { Some(Box::new(reset.await?) as _) });
            self.0.lock().push(AbortOnDropHandle::new(resetting));
        }
    }

    pub fn close_all(&self) {
        self.0.lock().clear();
    }

    pub(super) async fn take<C: 'static>(&self) -> Option<C> {
        let resetting = self.0.lock().pop()?;
        resetting.await.ok()??.downcast().ok().map(|connection| *connection)
    }
}
