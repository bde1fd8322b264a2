//! The user's own service, started by a guard file's command.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::OnceCell;

use super::file::ServiceSection;
use crate::client::Settings;
use crate::database::{self, Address, Connection, Dialect, HttpRequest, Statement, Tables};
use crate::support::exit::Unreachable;
use crate::support::process::Supervised;
use crate::support::secret::scrub;

/// It runs from its first use until it is dropped.
pub struct Service {
    start: String,
    folder: PathBuf,
    ready: Option<String>,
    timeout: Duration,
    port: OnceLock<u16>,
    running: OnceCell<Running>,
}

struct Running {
    process: Option<Supervised>,
    /// What the service prints may hold secrets, so only a scrubbed copy goes to the output folder.
    raw_log: tempfile::TempPath,
    log: PathBuf,
    _scratch: tempfile::TempDir,
}

impl Service {
    pub fn new(section: &ServiceSection, folder: &Path) -> Self {
        Self {
            start: section.start.clone(),
            folder: Path::new(".").join(folder),
            ready: section.ready.clone(),
            timeout: section.timeout.map_or(Duration::from_secs(60), |span| span.0),
            port: OnceLock::new(),
            running: OnceCell::new(),
        }
    }

    pub fn port(&self) -> Result<u16> {
        let free = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        Ok(*self.port.get_or_init(|| free))
    }

    pub async fn start_once(&self, url: &str, database: &Address, output: &Path) -> Result<()> {
        let started = self.running.get_or_try_init(|| self.start(url, database, output)).await;
        started.map_err(|error| Unreachable(scrub(&format!("cannot start the service: {error:#}"))))?;
        Ok(())
    }

    async fn start(&self, url: &str, database: &Address, output: &Path) -> Result<Running> {
        let mut command = Command::new("sh");
        command.args(["-c", &self.start]).current_dir(&self.folder);
        command.env("PORT", self.port()?.to_string()).envs(database.as_variable());
        let scratch = tempfile::Builder::new().prefix("lostwrite-service-").tempdir()?;
        command.env("LOSTWRITE_SCRATCH", scratch.path());
        let raw_log = tempfile::NamedTempFile::new()?.into_temp_path();
        let mut process = Supervised::spawn(command, &raw_log)?;
        let service = database::open(
            Dialect::Http,
            &Address { url: url.to_owned(), proxy: None },
            &Settings::default(),
            Tables::Existing,
        )
        .await?;
        let mut connection = service.connect().await.map_err(|error| error.failure.into_error())?;
        let deadline = Instant::now() + self.timeout;
        while !self.is_ready(&mut *connection).await {
            // A command that ends well may have left the service running in the background.
            if let Some(status) = process.exited().filter(|status| !status.success()) {
                return Err(process.error(&format!("its command ended with {status}")));
            }
            if Instant::now() > deadline {
                return Err(process.error(&format!(
                    "it was not ready within {}",
                    humantime::format_duration(self.timeout)
                )));
            }
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
        Ok(Running { process: Some(process), raw_log, log: output.join("service.log"), _scratch: scratch })
    }

    async fn is_ready(&self, connection: &mut dyn Connection) -> bool {
        let url = self.ready.clone().unwrap_or_else(|| "/".to_owned());
        let request = Statement::Http(HttpRequest {
            method: reqwest::Method::GET,
            url,
            headers: Vec::new(),
            body: None,
        });
        let reply = tokio::time::timeout(Duration::from_secs(2), connection.run(request)).await;
        let head = reply.ok().and_then(Result::ok).and_then(|reply| reply.http);
        head.is_some_and(|head| self.ready.is_none() || (200..300).contains(&head.status))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.process.take());
        if let Ok(printed) = std::fs::read(&self.raw_log) {
            // The log is a courtesy: the verdict stands without it.
            std::fs::write(&self.log, scrub(&String::from_utf8_lossy(&printed))).ok();
        }
    }
}
