//! A loopback TCP proxy whose link can be made slow, reset or silent.

use std::io;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use url::Url;

use crate::database::{Dialect, ServerKind, member_port};

/// A server that speaks first, as MySQL does, counts the handshakes that break off, and then blocks their host. With TLS
/// the end of a handshake cannot be seen, so this many of its first messages always pass.
const LONGEST_HANDSHAKE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Clear,
    /// Holds what passes, in each direction, for this long.
    Slow(Duration),
    /// Resets a connection when the server sends on it, so a request lands and its reply is lost.
    Reset,
    /// Lets nothing pass. As on a real network, what was sent arrives once the link is back.
    BlackHole,
}

/// Whose connections a [`Link`] applies to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Callers {
    Clients,
    /// The members of a MongoDB replica set that listen on these ports.
    Members(Vec<u16>),
}

pub struct Proxy {
    port: u16,
    control: Arc<Control>,
    listener: JoinHandle<()>,
}

struct Control {
    upstream: watch::Sender<(String, u16)>,
    rule: watch::Sender<(Link, Callers)>,
    hits: AtomicU64,
}

impl Proxy {
    /// It leads nowhere until it is aimed.
    pub async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", 0)).await?;
        let port = listener.local_addr()?.port();
        let rule = watch::Sender::new((Link::Clear, Callers::Clients));
        let control = Arc::new(Control { upstream: watch::Sender::default(), rule, hits: AtomicU64::new(0) });
        let listener = tokio::spawn(listen(listener, control.clone()));
        Ok(Self { port, control, listener })
    }

    /// Sets where new connections go.
    pub fn aim(&self, host: &str, port: u16) {
        self.control.upstream.send_replace((host.to_owned(), port));
    }

    /// Aims at a URL's server, and returns the URL that leads there through this proxy.
    pub fn reroute(&self, url: &str) -> anyhow::Result<String> {
        let (mut url, host, port) = endpoint(url)?;
        self.aim(&host, port);
        url.set_host(Some("127.0.0.1"))?;
        url.set_port(Some(self.port)).ok().context("its URL cannot have a port")?;
        // Otherwise the driver learns the server's own address, and goes round the proxy.
        if let Some(option) = server_kind(&url).and_then(|kind| kind.direct_option)
            && !url.query_pairs().any(|(name, _)| name == option)
        {
            url.set_path(&format!("/{}", url.path().trim_start_matches('/')));
            url.query_pairs_mut().append_pair(option, "true");
        }
        Ok(url.into())
    }

    /// Says why no proxy can stand before the server at this URL, if none can.
    pub fn check(url: &str) -> anyhow::Result<()> {
        endpoint(url).map(drop)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Applies to open connections too. Other callers get a clear link.
    pub fn set(&self, link: Link, callers: Callers) {
        self.control.rule.send_replace((link, callers));
    }

    /// Clears the link, and tells how many times it has held or cut something since it was last cleared.
    pub fn clear(&self) -> u64 {
        self.set(Link::Clear, Callers::Clients);
        self.control.hits.swap(0, Ordering::Relaxed)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

fn server_kind(url: &Url) -> Option<&'static ServerKind> {
    Dialect::of_url(url.as_str())?.database()?.server()
}

fn endpoint(url: &str) -> anyhow::Result<(Url, String, u16)> {
    const ONE_HOST: &str = "the proxy needs a URL with one TCP host";
    let url = Url::parse(url).ok().context(ONE_HOST)?;
    // The driver would follow such an option, and go round the proxy.
    let is_address =
        |name: &str| ["host", "hostaddr", "port", "socket", "unix_socket", "socketPath"].contains(&name);
    if url.query_pairs().any(|(name, _)| is_address(&name)) {
        bail!(ONE_HOST);
    }
    let usual_port = match url.scheme() {
        "http" => 80,
        "https" => bail!("an https certificate would not fit the proxy's address"),
        scheme if scheme.ends_with("+srv") => bail!(ONE_HOST),
        _ => server_kind(&url).context(ONE_HOST)?.default_port,
    };
    let host =
        url.host_str().filter(|host| !host.is_empty() && !host.contains([',', '%'])).context(ONE_HOST)?;
    let (host, port) = (host.trim_matches(['[', ']']).to_owned(), url.port().unwrap_or(usual_port));
    Ok((url, host, port))
}

async fn listen(listener: TcpListener, control: Arc<Control>) {
    // Dropping the set closes every connection.
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((caller, _)) => drop(connections.spawn(relay(caller, control.clone()))),
            Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn relay(mut caller: TcpStream, control: Arc<Control>) -> io::Result<()> {
    let upstream = control.upstream.borrow().clone();
    let mut server = TcpStream::connect(upstream).await?;
    caller.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let connection = Connection { control, member: OnceLock::new(), handshake_left: AtomicUsize::new(0) };
    let ((from_caller, to_caller), (from_server, to_server)) = (caller.split(), server.split());
    let requests = connection.pump(from_caller, to_server, Direction::Request);
    let replies = connection.pump(from_server, to_caller, Direction::Reply);
    if tokio::try_join!(requests, replies).is_err() {
        caller.set_zero_linger()?;
        server.set_zero_linger()?;
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Request,
    Reply,
}

struct Connection {
    control: Arc<Control>,
    /// The port of the replica set member that called, read from its first message.
    member: OnceLock<Option<u16>>,
    /// How many more of the server's messages may be part of a handshake that must not be cut.
    handshake_left: AtomicUsize,
}

impl Connection {
    async fn pump(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
        direction: Direction,
    ) -> io::Result<()> {
        let mut rule = self.control.rule.subscribe();
        let mut buffer = vec![0; 65_536];
        loop {
            let length = from.read(&mut buffer).await?;
            if length == 0 {
                return to.shutdown().await;
            }
            let bytes = &buffer[..length];
            if direction == Direction::Request {
                self.member.get_or_init(|| member_port(bytes));
            } else if self.member.set(None).is_ok() {
                self.handshake_left.store(LONGEST_HANDSHAKE, Ordering::Relaxed);
            } else if self.is_in_handshake() {
                self.handshake_left.fetch_sub(1, Ordering::Relaxed);
            }
            let link = match self.link(&rule.borrow()) {
                Link::Reset | Link::BlackHole if self.is_in_handshake() => Link::Clear,
                Link::Reset if direction == Direction::Request => Link::Clear,
                link => link,
            };
            if link != Link::Clear {
                self.control.hits.fetch_add(1, Ordering::Relaxed);
            }
            match link {
                Link::Clear => {}
                Link::Reset => return Err(io::ErrorKind::ConnectionReset.into()),
                Link::Slow(delay) => tokio::time::sleep(delay).await,
                Link::BlackHole => {
                    rule.wait_for(|rule| self.link(rule) != link).await.map_err(io::Error::other)?;
                }
            }
            to.write_all(bytes).await?;
        }
    }

    fn is_in_handshake(&self) -> bool {
        self.handshake_left.load(Ordering::Relaxed) > 0
    }

    fn link(&self, (link, callers): &(Link, Callers)) -> Link {
        match (callers, self.member.get().copied().flatten()) {
            (Callers::Clients, None) => *link,
            (Callers::Members(ports), Some(port)) if ports.contains(&port) => *link,
            _ => Link::Clear,
        }
    }
}
