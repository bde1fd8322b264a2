//! `-v` and `-vv`.

use std::io::Write;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::time::uptime;
use tracing_subscriber::prelude::*;

use crate::support::secret::scrub;

/// Without a subscriber, a log statement costs one comparison.
pub fn start(verbosity: u8) {
    let level = match verbosity {
        0 => return,
        1 => Level::INFO,
        _ => Level::DEBUG,
    };
    let lines =
        tracing_subscriber::fmt::layer().with_timer(uptime()).with_target(false).with_writer(|| Masked);
    // The drivers' own logs would show whole statements and URLs.
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("lostwrite", level)).init();
}

/// Standard error. Each write is one whole event.
struct Masked;

impl Write for Masked {
    fn write(&mut self, event: &[u8]) -> std::io::Result<usize> {
        let line = scrub(String::from_utf8_lossy(event).trim_end()).replace(char::is_control, " ");
        super::output::tell(&line);
        Ok(event.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
