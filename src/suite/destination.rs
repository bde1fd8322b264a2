//! What `--db` names: embedded SQLite, a server to start, or a URL.

use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use crate::database::{Database, Dialect, parse_url};
use crate::fault::{Conditions, TargetKind};
use crate::proxy::{Address, Proxy, StatementProxies};
use crate::server::{self, Notify, Server};
use crate::support::secret::mask_url;
use crate::support::source::did_you_mean;

#[derive(Clone)]
pub struct Destination {
    /// What its cells' `target` is.
    pub name: String,
    /// Absent where the subject brings its own: a program, or a guard with a base URL.
    pub dialect: Option<Dialect>,
    pub version: Option<String>,
    pub url: Option<String>,
    /// The faults and server settings of the cell that has this copy.
    pub conditions: Conditions,
}

/// A destination that can be connected to, for as long as this is kept.
pub struct Reached {
    pub address: Address,
    pub server: Option<Server>,
    pub proxies: StatementProxies,
}

impl FromStr for Destination {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some(variable) = text.strip_prefix("env:") {
            let value = std::env::var(variable)
                .with_context(|| format!("cannot read the environment variable {variable}"))?;
            return Self::parse(value.trim())
                .with_context(|| format!("in the environment variable {variable}"));
        }
        Self::parse(text)
    }
}

impl Destination {
    fn parse(text: &str) -> Result<Self> {
        let text = text.strip_prefix("jdbc:").unwrap_or(text);
        let is_file =
            Dialect::of_url(text).and_then(Dialect::database).is_some_and(|it| it.server().is_none());
        if text.contains("://") || is_file {
            let masked = mask_url(text);
            let dialect = Dialect::of_url(text).with_context(|| {
                let schemes = Dialect::all().map(|dialect| format!("{dialect}://")).join(", ");
                format!("{masked}: a URL starts with {schemes} or https://")
            })?;
            let has_host_lists =
                dialect.database().and_then(Database::server).is_some_and(|kind| kind.has_host_lists);
            if let (Err(error), false) = (parse_url(text), has_host_lists) {
                bail!(
                    "{masked} is not a URL: {error}; special characters in a password must be percent-encoded"
                );
            }
            return Ok(Self { url: Some(text.to_owned()), ..dialect.into() });
        }
        let (name, version) =
            text.split_once('@').map_or((text, None), |(name, version)| (name, Some(version)));
        let Some(&database) = Database::ALL.iter().find(|it| it.descriptor().names.contains(&name)) else {
            // What is neither a name nor a URL may be half of a connection string, password included.
            let quoted = if text.contains([':', '=']) { "this".to_owned() } else { format!("`{name}`") };
            let hint = did_you_mean(name, Database::ALL.iter().flat_map(|it| it.descriptor().names).copied());
            let names = Database::ALL.iter().join(", ");
            bail!("{quoted} is not {names}, NAME@VERSION, a URL or env:VARIABLE{hint}");
        };
        let dialect = Dialect::from(database);
        match version {
            None => Ok(dialect.into()),
            Some(_) if database.server().is_none() => {
                bail!("{} is built in, so its version cannot be chosen", database.descriptor().title)
            }
            Some(version) if version.split('.').all(|part| part.parse::<u32>().is_ok()) => Ok(Self {
                name: format!("{dialect}@{version}"),
                version: Some(version.to_owned()),
                ..dialect.into()
            }),
            Some(version) => bail!("`{version}` is not a version such as 8 or 8.4"),
        }
    }

    /// For a subject that needs no database of ours.
    pub fn own(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            dialect: None,
            version: None,
            url: None,
            conditions: Conditions::default(),
        }
    }

    /// Its name without a version.
    pub fn kind(&self) -> String {
        self.dialect.map_or_else(|| self.name.clone(), |dialect| dialect.to_string())
    }

    pub fn database(&self) -> Option<Database> {
        self.dialect?.database()
    }

    pub fn target_kind(&self) -> TargetKind<'_> {
        match (self.database(), &self.url) {
            (Some(database), _) if database.server().is_none() => TargetKind::Embedded(database),
            (_, Some(url)) => TargetKind::Url(url),
            (Some(database), None) => TargetKind::Started(database),
            (None, None) if self.dialect.is_some() => TargetKind::Service,
            (None, None) => TargetKind::Program,
        }
    }

    /// The server to start, if any.
    pub fn request(&self, clients: usize) -> Option<server::Request> {
        let database =
            self.database().filter(|database| database.server().is_some() && self.url.is_none())?;
        let setup = &self.conditions.setup;
        let (version, settings) = (self.version.clone(), setup.settings.clone());
        Some(server::Request { database, version, clients, settings, members: setup.members })
    }

    pub async fn reach(&self, request: Option<server::Request>, notify: Notify<'_>) -> Result<Reached> {
        let server = match request {
            Some(request) => Some(Server::start(&request, notify).await?),
            None => None,
        };
        let url = server.as_ref().map(Server::url).or_else(|| self.url.clone()).unwrap_or_default();
        let setup = &self.conditions.setup;
        let proxy = if setup.is_proxied { Some(Arc::new(Proxy::start().await?)) } else { None };
        let url = match &proxy {
            Some(proxy) if !url.is_empty() => proxy.reroute(&setup.complete(&url))?,
            _ => setup.complete(&url),
        };
        let throwaway = self.database().filter(|_| self.url.is_none());
        let idle = (server.is_some() && proxy.is_none()).then(Default::default);
        Ok(Reached {
            address: Address { url, proxy, throwaway, idle },
            server,
            proxies: StatementProxies::default(),
        })
    }
}

impl From<Dialect> for Destination {
    fn from(dialect: Dialect) -> Self {
        Self { dialect: Some(dialect), ..Self::own(&dialect.to_string()) }
    }
}

/// Parses a list of `--db` values, and numbers the names that repeat.
pub fn parse_all(texts: &[String]) -> Result<Vec<Destination>> {
    let mut destinations: Vec<Destination> = Vec::new();
    for text in texts.iter().unique() {
        let mut destination: Destination = text.parse()?;
        let earlier = destinations
            .iter()
            .filter(|other| other.name.split('#').next() == Some(&destination.name))
            .count();
        if earlier > 0 {
            destination.name = format!("{}#{}", destination.name, earlier + 1);
        }
        destinations.push(destination);
    }
    Ok(destinations)
}
