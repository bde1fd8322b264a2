//! Where the proxy can stand, and the URL that leads through it.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::attribution::OpenRequests;
use super::relay::Relay;
use crate::database::wire::Greeting;
use crate::database::{Database, Dialect, ServerKind, UrlParts};
use crate::proxy::address::Address;

/// It listens on loopback until it is dropped: on one port, or on one for each member of a replica set.
pub struct StatementProxy {
    /// What the service is given.
    pub address: Address,
    pub(super) database: Database,
    /// Straight to the server, for asking about locks.
    pub(super) monitor_url: String,
    pub(super) requests: Arc<OpenRequests>,
    _listeners: JoinSet<()>,
}

/// A server's name or address, and its port.
type Host = (String, u16);

/// The database and its hosts, or why no proxy can stand before them. The proxy never turns TLS off.
fn hosts(url: &str) -> Result<(Database, &'static ServerKind, Vec<Host>), &'static str> {
    const NO_HOST: &str = "the database's URL names no TCP host";
    let database = Dialect::of_url(url).and_then(Dialect::database);
    let (database, kind) = database
        .and_then(|database| Some((database, database.server()?)))
        .ok_or("its database is embedded")?;
    let UrlParts { authority, query, .. } = UrlParts::of(url);
    let query = query.to_lowercase();
    let options = query.split('&').filter_map(|option| option.split_once('='));
    let mut tls =
        options.clone().filter(|(name, _)| ["sslmode", "ssl-mode", "ssl_mode", "ssl", "tls"].contains(name));
    let tls = tls.next_back().map(|(_, mode)| mode);
    let is_plain = tls.map_or(!kind.negotiates_tls, |mode| mode.starts_with("disable") || mode == "false");
    if url.contains("+srv://")
        || !is_plain && tls.is_some_and(|mode| !mode.starts_with("prefer") && mode != "allow")
    {
        return Err("the database's URL asks for TLS");
    }
    if options.clone().any(|(name, _)| ["host", "hostaddr", "port", "socket", "unix_socket"].contains(&name))
    {
        return Err(NO_HOST);
    }
    let host = |text: &str| {
        let with_port = text.rsplit_once(':').and_then(|(name, port)| Some((name, port.parse().ok()?)));
        let (name, port) = with_port.unwrap_or((text, kind.default_port));
        let name = name.trim_matches(['[', ']']);
        let is_local =
            name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        match () {
            () if name.is_empty() || name.contains('%') => Err(NO_HOST),
            // Its certificate, and a host's routing by name, would not fit the proxy's address.
            () if !is_local && !is_plain => {
                Err("the database is on another host, and its URL does not turn TLS off")
            }
            () => Ok((name.to_owned(), port)),
        }
    };
    let list = authority.rsplit('@').next().unwrap_or_default();
    Ok((database, kind, list.split(',').map(host).collect::<Result<_, _>>()?))
}

impl StatementProxy {
    /// The inner error says why no proxy can stand there. `port` is for the first host.
    pub async fn start(server: &Address, port: Option<u16>) -> Result<Result<Self, &'static str>> {
        let (database, kind, hosts) = match hosts(&server.url) {
            Ok(found) => found,
            Err(reason) => return Ok(Err(reason)),
        };
        let mut fronts = Vec::new();
        for (host, port) in hosts.into_iter().zip(port.into_iter().chain(std::iter::repeat(0))) {
            let listener = TcpListener::bind(("127.0.0.1", port)).await;
            let listener =
                listener.with_context(|| format!("the database proxy cannot listen on port {port}"))?;
            fronts.push((listener.local_addr()?.to_string(), listener, host));
        }
        let members = fronts.iter().map(|(ours, _, (name, port))| (format!("{name}:{port}"), ours.clone()));
        let members: Arc<HashMap<_, _>> = Arc::new(members.collect());
        let UrlParts { authority, name, query, .. } = UrlParts::of(&server.url);
        let (scheme, rest) = server.url.split_once("://").unwrap_or_default();
        let login = &authority[..authority.rfind('@').map_or(0, |at| at + 1)];
        let rest = &rest[authority.len()..];
        let url = format!("{scheme}://{login}{}{rest}", fronts.iter().map(|(ours, ..)| ours).join(","));
        let (requests, mut listeners) = (Arc::<OpenRequests>::default(), JoinSet::new());
        for (own_address, listener, host) in fronts {
            let greeting = Greeting { own_address, members: members.clone() };
            listeners.spawn(listen(listener, host, kind, greeting, requests.clone()));
        }
        let address = Address { url, ..server.clone() };
        // A MongoDB backend wants a database, and this is the one that its log-in would default to.
        let name = if name.is_empty() && database.descriptor().sql.is_none() { "admin" } else { name };
        let monitor_url = format!("{scheme}://{authority}/{name}?{query}");
        Ok(Ok(Self { address, database, monitor_url, requests, _listeners: listeners }))
    }
}

async fn listen(
    listener: TcpListener,
    host: Host,
    kind: &ServerKind,
    greeting: Greeting,
    requests: Arc<OpenRequests>,
) {
    // Dropping the set closes every connection.
    let mut connections = JoinSet::new();
    loop {
        let Ok((service, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        requests.lock().has_new_connection = true;
        let (host, framer, requests) = (host.clone(), (kind.framer)(&greeting), requests.clone());
        connections.spawn(async move {
            Relay::run(service, TcpStream::connect(host).await?, framer, requests).await
        });
        while connections.try_join_next().is_some() {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_stands_only_where_it_takes_nothing_away() {
        for (url, expected) in [
            ("postgres://a:p%40@localhost/db", Ok("localhost 5432")),
            ("postgres://a@[::1]:6432/db?sslmode=prefer", Ok("::1 6432")),
            ("postgres://a@db/db?sslmode=disable", Ok("db 5432")),
            ("mysql://a@db/db?ssl-mode=DISABLED", Ok("db 3306")),
            ("mongodb://a:1,b/?replicaSet=one", Ok("a 1, b 27017")),
            ("postgres://a@db/db", Err("another host")),
            ("postgres://a@127.0.0.1/db?sslmode=require", Err("asks for TLS")),
            ("mysql://a@127.0.0.1/db?ssl-mode=VERIFY_CA", Err("asks for TLS")),
            ("mongodb://a/?tls=true", Err("asks for TLS")),
            ("mongodb+srv://a/", Err("asks for TLS")),
            ("postgres://a@localhost/db?host=/run/postgresql", Err("no TCP host")),
            ("postgres:///db", Err("no TCP host")),
            ("", Err("embedded")),
        ] {
            let found = hosts(url)
                .map(|(.., hosts)| hosts.iter().map(|(name, port)| format!("{name} {port}")).join(", "));
            match (found, expected) {
                (Err(reason), Err(part)) => assert!(reason.contains(part), "{url}: {reason}"),
                (found, _) => assert_eq!(found.as_deref().ok(), expected.ok(), "{url}"),
            }
        }
    }
}
