//! Ctrl-C, SIGTERM and SIGHUP.

use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use nix::sys::signal::{SigHandler, Signal};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Cancelled by the first signal. A second Ctrl-C or SIGTERM ends the process.
pub fn interrupt() -> Result<CancellationToken> {
    static TOKEN: LazyLock<Result<CancellationToken>> = LazyLock::new(watch_signals);
    TOKEN.as_ref().cloned().map_err(|error| anyhow!("cannot listen for signals: {error}"))
}

fn watch_signals() -> Result<CancellationToken> {
    // On a thread of its own, since the command's may be waiting for a server to stop.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    // `nohup` starts us with SIGHUP ignored, and then it has to stay so.
    // SAFETY: this installs no handler, and the old one is only compared.
    let before = unsafe { nix::sys::signal::signal(Signal::SIGHUP, SigHandler::SigIgn) };
    let is_under_nohup = matches!(before, Ok(SigHandler::SigIgn));
    let (mut interrupts, mut terminations, mut hangups) = {
        let _entered = runtime.enter();
        let hangups = (!is_under_nohup).then(|| signal(SignalKind::hangup())).transpose()?;
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, hangups)
    };
    let token = CancellationToken::new();
    let watched = token.clone();
    std::thread::spawn(move || {
        runtime.block_on(async {
            loop {
                // A terminal that closes may send SIGHUP twice: once itself, and once through the shell.
                let insists = tokio::select! {
                    _ = interrupts.recv() => true,
                    _ = terminations.recv() => true,
                    Some(()) = async { hangups.as_mut()?.recv().await } => false,
                };
                if insists && watched.is_cancelled() {
                    std::process::exit(130);
                }
                watched.cancel();
            }
        })
    });
    Ok(token)
}
