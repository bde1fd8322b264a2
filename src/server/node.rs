//! One server process, with its port and its data.

use std::net::TcpListener;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::programs;
use super::saved_data::SavedData;
use crate::database::{Launch, PASSWORD_FILE, ServerKind};
use crate::support::process::{Scratch, Supervised};

/// How long a server may take to start or recover, on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Node {
    // Dropped in this order: the process, and then its data.
    process: Mutex<Supervised>,
    folder: Scratch,
    kind: &'static ServerKind,
    launch: Launch,
    port: u16,
}

impl Node {
    pub(super) async fn start(kind: &'static ServerKind, launch: Launch) -> Result<Self> {
        let saved = SavedData::of(kind, &launch);
        if let Some(saved) = saved.as_ref().filter(|saved| saved.exists()) {
            let folder = new_folder(kind, &launch)?;
            if saved.copy_to(&folder.path.join("data")).await.is_ok()
                && let Ok(node) = Self::serve(kind, launch.clone(), folder).await
            {
                return Ok(node);
            }
            // Something may have cleaned part of the cache away.
            saved.remove();
        }
        let folder = new_folder(kind, &launch)?;
        if let Some(command) = (kind.initialise)(&launch, &folder.path) {
            spawn(kind, &folder, command)?.finish().await.context("its data folder could not be set up")?;
        }
        if let Some(saved) = saved {
            // A cache that cannot be written only costs time.
            saved.save(&folder.path.join("data")).await.ok();
        }
        Self::serve(kind, launch, folder).await
    }

    async fn serve(kind: &'static ServerKind, launch: Launch, folder: Scratch) -> Result<Self> {
        loop {
            let port = free_port()?;
            let mut process = spawn(kind, &folder, (kind.serve)(&launch, &folder.path, port))?;
            match ready(kind, &launch, &mut process, port).await {
                Ok(()) => return Ok(Self { process: Mutex::new(process), folder, kind, launch, port }),
                // Someone took the port between our look and the server's start.
                Err(_) if process.exited().is_some() && !is_free(port) => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub(super) fn url(&self) -> String {
        (self.kind.url)(&self.launch, self.port)
    }

    pub async fn pause(&self) -> Result<()> {
        self.process.lock().await.pause().map(drop)
    }

    pub async fn kill(&self) -> Result<()> {
        self.process.lock().await.kill()
    }

    /// Resumes a paused server, or starts a killed one on the same data and port. Waits until it accepts queries.
    pub async fn revive(&self) -> Result<()> {
        let mut process = self.process.lock().await;
        process.resume()?;
        let mut tries_left = 5;
        loop {
            if process.exited().is_some() {
                *process = spawn(
                    self.kind,
                    &self.folder,
                    (self.kind.serve)(&self.launch, &self.folder.path, self.port),
                )?;
            }
            match ready(self.kind, &self.launch, &mut process, self.port).await {
                // PostgreSQL refuses to start until the kernel has ended the last of its old processes.
                Err(_) if process.exited().is_some() && tries_left > 0 => tries_left -= 1,
                result => {
                    return result.with_context(|| format!("cannot restart {}", self.kind.program));
                }
            }
            sleep(Duration::from_millis(300)).await;
        }
    }
}

fn new_folder(kind: &ServerKind, launch: &Launch) -> Result<Scratch> {
    let parent = programs::within_reach(kind, std::env::temp_dir(), "/tmp");
    let folder = Scratch::new(&parent, kind.program)?;
    let (data, password) = (folder.path.join("data"), folder.path.join(PASSWORD_FILE));
    std::fs::create_dir(&data)?;
    std::fs::write(&password, (kind.password_file)(&launch.password))?;
    if let Some(id) = programs::stand_in(kind) {
        for path in [&data, &password, &folder.path] {
            std::os::unix::fs::chown(path, Some(id), Some(id))?;
        }
    }
    Ok(folder)
}

fn spawn(kind: &ServerKind, folder: &Scratch, command: Command) -> Result<Supervised> {
    let log = folder.path.join("log");
    // An error should quote this process, and not the one before it.
    let _ = std::fs::remove_file(&log);
    let mut command = programs::as_server_user(kind, command);
    command.current_dir(&folder.path).env("LC_ALL", "C").env("TZ", "UTC");
    Supervised::spawn_with(command, &log, kind.stop_signal, Some(&folder.watchdog))
}

async fn ready(kind: &ServerKind, launch: &Launch, process: &mut Supervised, port: u16) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let id = process.id();
        let probe = async {
            // Drivers wait long before they try a closed port again.
            tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
            (kind.probe)(launch, port, id).await
        };
        let refusal = match timeout(Duration::from_secs(10), probe).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer".to_owned(),
        };
        if let Some(status) = process.exited() {
            return Err(process.error(&format!("it ended with {status}")));
        }
        if Instant::now() > deadline {
            return Err(process.error(&format!("it accepted no query in {PATIENCE:?} ({refusal})")));
        }
        sleep(Duration::from_millis(20)).await;
    }
}

/// Stays below the ports that the system hands out, so that no client gets ours while the server is down.
fn free_port() -> Result<u16> {
    let mut candidates = std::iter::repeat_with(|| rand::random_range(12_000..32_000)).take(100);
    candidates.find(|&port| is_free(port)).context("no loopback port is free")
}

fn is_free(port: u16) -> bool {
    TcpListener::bind(("127.0.0.1", port)).is_ok()
}
