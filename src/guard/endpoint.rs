//! Finds the service that an HTTP guard talks to, and starts it if that is the guard's job.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::CompiledGuard;
use super::scope::Scope;
use super::template::Encoding;
use crate::client::Settings;
use crate::proxy::Address;
use crate::service::{Http, Running};

impl CompiledGuard {
    pub fn proxy_port(&self) -> Option<u16> {
        self.service.as_ref()?.proxy_port()
    }
}

/// `address` is the URL of a running service, or else the database of one to start. Sets `port` in the scope.
pub async fn open(
    program: &CompiledGuard,
    scope: &mut Arc<Scope>,
    settings: &Settings,
    address: &Address,
    folder: &Path,
) -> Result<(Http, Option<Arc<Running>>)> {
    let connect = |url: &str| Http::open(url, &program.authorities, settings.timeout);
    if address.is_http() {
        return Ok((connect(&address.url)?, None));
    }
    let reach = |port| connect(&base_url(program, scope, Some(port))?);
    let running = match &program.service {
        Some(service) => Some(service.on(address, folder, &reach).await?),
        None => None,
    };
    let port = running.as_ref().map(|running| running.port);
    let mut url = base_url(program, scope, port)?;
    scope.set(&"port".into(), port);
    // With no database behind it, the faults are between the clients and the service.
    if let Some(proxy) = address.proxy.as_ref().filter(|_| address.url.is_empty()) {
        url = proxy.reroute(&url)?;
    }
    Ok((connect(&url)?, running))
}

fn base_url(program: &CompiledGuard, scope: &Arc<Scope>, port: Option<u16>) -> Result<String> {
    let mut scope = Scope::below(scope);
    scope.set(&"port".into(), port);
    match (&program.base_url, port) {
        (Some(url), _) => url
            .text(&program.environment, &scope, Encoding::Verbatim)
            .map_err(|error| error.failure.into_error()),
        (None, Some(port)) => Ok(format!("http://127.0.0.1:{port}")),
        (None, None) => bail!("an HTTP guard needs `base_url` in [http], or `--db URL`"),
    }
}
