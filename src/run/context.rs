//! What all the cells of a run share.

use std::path::Path;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::results::summary::Cell;

/// Hears how a run is going.
pub trait Progress: Sync {
    fn tell(&self, _message: &str) {}
    fn started(&self, _cell: &Cell) {}
    fn finished(&self, _cell: &Cell) {}
}

pub struct Run<'a> {
    pub folder: &'a Path,
    pub seed: u64,
    /// When `--duration` is up.
    pub end: Option<Instant>,
    pub interrupt: CancellationToken,
    pub progress: &'a dyn Progress,
    pub notes: Mutex<Vec<String>>,
}

impl Run<'_> {
    pub fn note(&self, note: String) {
        let mut notes = self.notes.lock();
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub fn why_cut_short(&self) -> &'static str {
        if self.interrupt.is_cancelled() {
            "the run was interrupted"
        } else {
            "the time ran out before enough was tested"
        }
    }
}
