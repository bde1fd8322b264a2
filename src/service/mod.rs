//! The user's own HTTP service: starting it, giving it a database, and sending it requests.

mod cookies;
mod handover;
mod http;
mod throttle;

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::Signal;
use parking_lot::Mutex;

pub use self::handover::Handover;
pub use self::http::{Http, read_authorities};
use crate::database::{Backend, Connection, HttpRequest, Statement};
use crate::proxy::Address;
use crate::support::exit::Unreachable;
use crate::support::process::{Ending, PrivateLog, Supervised, shell};
use crate::support::secret::scrub;

const LOG: &str = "service.log";

/// What a `[service]` section says.
#[derive(PartialEq)]
pub struct Launch {
    /// Absent if the user starts it.
    pub start: Option<String>,
    pub proxy_port: Option<u16>,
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
    /// What it prints, and the file of the cell that it is serving.
    log: Mutex<(PrivateLog, PathBuf)>,
    _database: Handover,
}

/// Opens a client for a service that listens on this port.
pub type Reach<'a> = &'a (dyn Fn(u16) -> Result<Http> + Sync);

impl Service {
    /// Guards that launch a service in the same way get the same one.
    pub fn shared(launch: Launch) -> Arc<Self> {
        static KNOWN: Mutex<Vec<Weak<Service>>> = Mutex::new(Vec::new());
        let mut known = KNOWN.lock();
        known.retain(|service| service.strong_count() > 0);
        let same = known.iter().filter_map(Weak::upgrade).find(|service| service.launch == launch);
        same.unwrap_or_else(|| {
            let service = Arc::new(Self { launch, running: None.into() });
            known.push(Arc::downgrade(&service));
            service
        })
    }

    pub fn proxy_port(&self) -> Option<u16> {
        self.launch.proxy_port
    }

    /// The copy that runs on this database server. One that runs on another, or has crashed, is ended first.
    pub async fn on(&self, server: &Address, output: &Path, reach: Reach<'_>) -> Result<Arc<Running>> {
        let mut running = self.running.lock().await;
        if let Some(copy) = running.as_mut().filter(|copy| copy.server_url == server.url)
            && !Arc::get_mut(copy).is_some_and(Running::has_crashed)
        {
            copy.move_log_to(output);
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
        let printed = PrivateLog::new("service")?;
        let scratch = printed.folder.path.join("scratch");
        std::fs::create_dir(&scratch)?;
        let launch = |start: &String| {
            let mut command = shell(start);
            command.current_dir(folder).envs(database.variables());
            command.env("PORT", port.to_string()).env("LOSTWRITE_SCRATCH", scratch);
            Supervised::start(
                command,
                &printed.path(),
                Ending::Signal(Signal::SIGTERM, Some(&printed.folder.watchdog)),
            )
        };
        let process = start.as_ref().map(launch).transpose()?;
        if process.is_none() {
            database.tell_user();
        }
        let (server_url, log) = (server.url.clone(), Mutex::new((printed, output.join(LOG))));
        let mut running = Running { port, server_url, process, log, _database: database };
        let mut connection = http.connect().await.map_err(|error| error.failure.into_error())?;
        let deadline = Instant::now() + *timeout;
        while let Err(answer) = self.ask_if_ready(&mut *connection).await {
            // A command that ends well may have left the service running in the background.
            let problem = match running.process.as_mut().and_then(Supervised::exited) {
                Some(status) if !status.success() => format!("its command ended with {status}"),
                _ if Instant::now() > deadline => {
                    format!("it was not ready within {} ({answer})", humantime::format_duration(*timeout))
                }
                _ => {
                    tokio::time::sleep(Duration::from_millis(30)).await;
                    continue;
                }
            };
            return Err(running
                .process
                .as_mut()
                .map_or_else(|| anyhow::anyhow!("{problem}"), |it| it.error(&problem)));
        }
        tracing::info!(port, "the service is ready");
        Ok(running)
    }

    /// The error is what it answered instead.
    async fn ask_if_ready(&self, connection: &mut dyn Connection) -> Result<(), String> {
        let ready = &self.launch.ready;
        let url = ready.clone().unwrap_or_else(|| "/".to_owned());
        let request = Statement::Http(HttpRequest { url: url.clone(), ..HttpRequest::default() });
        let answer = match tokio::time::timeout(Duration::from_secs(2), connection.run(request)).await {
            Ok(Ok(reply))
                if ready.is_none() || reply.http.as_ref().is_some_and(|head| head.status / 100 == 2) =>
            {
                return Ok(());
            }
            Ok(Ok(reply)) => reply.describe(),
            Ok(Err(error)) => error.failure.message().to_owned(),
            Err(_) => "no reply".to_owned(),
        };
        Err(format!("GET {url}: {answer}"))
    }
}

impl Running {
    fn move_log_to(&self, output: &Path) {
        let (printed, saved) = &mut *self.log.lock();
        // The log is a courtesy: the verdict stands without it.
        printed.copy_to(&std::mem::replace(saved, output.join(LOG)), false).ok();
    }

    fn has_crashed(&mut self) -> bool {
        self.process.as_mut().and_then(Supervised::exited).is_some_and(|status| !status.success())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.process.take());
        let (printed, saved) = self.log.get_mut();
        printed.copy_to(saved, true).ok();
    }
}
