//! The user's own HTTP service: starting it, giving it a database, and sending it requests.

mod cookies;
mod handover;
mod http;
mod throttle;

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;

pub use self::handover::Handover;
pub use self::http::{Http, read_authorities};
use crate::database::{Backend, Connection, HttpRequest, Statement};
use crate::proxy::Address;
use crate::support::exit::Unreachable;
use crate::support::process::{Scratch, Supervised};
use crate::support::secret::scrub;

/// What a `[service]` section says.
#[derive(PartialEq)]
pub struct Launch {
    pub start: String,
    pub folder: PathBuf,
    pub ready: Option<String>,
    pub timeout: Duration,
}

/// It runs from its first use until the last guard that has it is dropped.
pub struct Service {
    launch: Launch,
    running: tokio::sync::Mutex<Option<Arc<Running>>>,
}

/// One copy of a service. It ends when it is dropped.
pub struct Running {
    pub port: u16,
    /// The server on which it was started.
    server_url: String,
    process: Option<Supervised>,
    log: PathBuf,
    scratch: Scratch,
    _database: Handover,
}

/// Opens a client for a service that listens on this port.
pub type Reach<'a> = &'a (dyn Fn(u16) -> Result<Http> + Sync);

impl Service {
    /// Guards that launch a service in the same way get the same one.
    pub fn shared(launch: Launch) -> Arc<Self> {
        static KNOWN: parking_lot::Mutex<Vec<Weak<Service>>> = parking_lot::Mutex::new(Vec::new());
        let mut known = KNOWN.lock();
        known.retain(|service| service.strong_count() > 0);
        let same = known.iter().filter_map(Weak::upgrade).find(|service| service.launch == launch);
        same.unwrap_or_else(|| {
            let service = Arc::new(Self { launch, running: None.into() });
            known.push(Arc::downgrade(&service));
            service
        })
    }

    /// The copy that runs on this database server. One that runs on another, or has crashed, is ended first.
    pub async fn on(&self, server: &Address, output: &Path, reach: Reach<'_>) -> Result<Arc<Running>> {
        let mut running = self.running.lock().await;
        if let Some(copy) = running.as_mut().filter(|copy| copy.server_url == server.url)
            && !Arc::get_mut(copy).is_some_and(Running::has_crashed)
        {
            return Ok(copy.clone());
        }
        *running = None;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let started = self.start(port, &reach(port)?, server, output).await;
        let copy =
            started.map_err(|error| Unreachable(scrub(&format!("cannot start the service: {error:#}"))))?;
        Ok(running.insert(Arc::new(copy)).clone())
    }

    async fn start(&self, port: u16, http: &Http, server: &Address, output: &Path) -> Result<Running> {
        let Launch { start, folder, timeout, .. } = &self.launch;
        let database = Handover::new(server).await?;
        let scratch = Scratch::new(&std::env::temp_dir(), "service")?;
        std::fs::create_dir(scratch.path.join("scratch"))?;
        let mut command = Command::new("sh");
        command.args(["-c", start]).current_dir(folder).envs(database.variables());
        command.env("PORT", port.to_string()).env("LOSTWRITE_SCRATCH", scratch.path.join("scratch"));
        let mut process = Supervised::spawn(command, &scratch.path.join("log"))?;
        let mut connection = http.connect().await.map_err(|error| error.failure.into_error())?;
        let deadline = Instant::now() + *timeout;
        while !self.is_ready(&mut *connection).await {
            // A command that ends well may have left the service running in the background.
            if let Some(status) = process.exited().filter(|status| !status.success()) {
                return Err(process.error(&format!("its command ended with {status}")));
            }
            if Instant::now() > deadline {
                let timeout = humantime::format_duration(*timeout);
                return Err(process.error(&format!("it was not ready within {timeout}")));
            }
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
        let (server_url, log) = (server.url.clone(), output.join("service.log"));
        Ok(Running { port, server_url, process: Some(process), log, scratch, _database: database })
    }

    async fn is_ready(&self, connection: &mut dyn Connection) -> bool {
        let ready = &self.launch.ready;
        let url = ready.clone().unwrap_or_else(|| "/".to_owned());
        let request = Statement::Http(HttpRequest { url, ..HttpRequest::default() });
        let reply = tokio::time::timeout(Duration::from_secs(2), connection.run(request)).await;
        let head = reply.ok().and_then(Result::ok).and_then(|reply| reply.http);
        head.is_some_and(|head| ready.is_none() || (200..300).contains(&head.status))
    }
}

impl Running {
    fn has_crashed(&mut self) -> bool {
        self.process.as_mut().and_then(Supervised::exited).is_some_and(|status| !status.success())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.process.take());
        if let Ok(printed) = std::fs::read(self.scratch.path.join("log")) {
            // The log is a courtesy: the verdict stands without it.
            std::fs::write(&self.log, scrub(&String::from_utf8_lossy(&printed))).ok();
        }
    }
}
