//! How a run is going, on standard error: a bar on a terminal, and a line for each cell elsewhere.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::report::words::{look, printable, title};
use crate::results::summary::Cell;
use crate::run::Progress;
use crate::support::secret::mask;

/// Only what must be said, such as that a server is being installed.
pub struct Messages;

impl Progress for Messages {
    fn tell(&self, message: &str) {
        super::output::tell(message);
    }
}

pub struct Display {
    bar: Option<ProgressBar>,
    total: usize,
    done: std::sync::atomic::AtomicUsize,
}

impl Display {
    pub fn new(total: usize) -> Self {
        let is_watched = std::io::stderr().is_terminal() && std::env::var_os("CI").is_none();
        let bar = (is_watched && !tracing::enabled!(tracing::Level::INFO)).then(|| {
            let style =
                ProgressStyle::with_template("{spinner} {bar:24} {pos}/{len} {elapsed:>4}  {wide_msg}");
            let bar = ProgressBar::new(total as u64)
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
            bar.enable_steady_tick(Duration::from_millis(100));
            bar
        });
        Self { bar, total, done: 0.into() }
    }
}

impl Progress for Display {
    fn tell(&self, message: &str) {
        match &self.bar {
            Some(bar) => bar.suspend(|| Messages.tell(message)),
            None => Messages.tell(message),
        }
    }

    fn started(&self, cell: &Cell) {
        tracing::info!("cell {}: {}", cell.number, title(cell));
        if let Some(bar) = &self.bar {
            bar.set_message(printable(&mask(&title(cell))));
        }
    }

    fn finished(&self, cell: &Cell) {
        tracing::info!("cell {} has its verdict", cell.number);
        let done = self.done.fetch_add(1, std::sync::atomic::Ordering::Relaxed) + 1;
        match &self.bar {
            Some(bar) => bar.inc(1),
            None => self.tell(&format!(
                "[{done}/{}] {}: {}",
                self.total,
                printable(&title(cell)),
                look(cell.standing()).name
            )),
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}
