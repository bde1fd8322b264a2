//! Sends a guard's HTTP requests.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use itertools::Itertools;
use reqwest::header::{ACCEPT_ENCODING, COOKIE, HeaderValue};
use reqwest::{Certificate, Response, StatusCode};
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use super::cookies::Cookies;
use super::throttle::Throttle;
use crate::client::Failure;
use crate::database::{
    Backend, Connection, HttpHead, HttpRequest, LARGEST_REPLY, Reply, Statement, StepError, excerpt,
    too_large, wrong_statement,
};
use crate::support::source::read_small_text;

/// A service at a base URL. Clients share a pool, in which each open request has a connection to itself.
#[derive(Clone)]
pub struct Http(Arc<Shared>);

struct Shared {
    base: String,
    is_local: bool,
    /// Trusted in place of the system's, unless there are none.
    authorities: Vec<Certificate>,
    plain: OnceLock<reqwest::Result<reqwest::Client>>,
    /// Built on first use, since a machine that has no CA bundle can still speak plain HTTP.
    secure: OnceLock<reqwest::Result<reqwest::Client>>,
    /// How long one request may be put off by 429s.
    patience: Duration,
    has_matched_weak_tag: AtomicBool,
}

/// One client.
struct Visitor {
    shared: Arc<Shared>,
    cookies: Arc<Cookies>,
    throttle: Throttle,
    /// The URL and the weak ETag of its latest 412.
    refused_weak_tag: Option<(String, String)>,
}

/// Reads a PEM file of certificate authorities.
pub fn read_authorities(path: &Path) -> anyhow::Result<Vec<Certificate>> {
    let not_pem = || format!("{} holds no certificate in PEM form", path.display());
    let authorities =
        Certificate::from_pem_bundle(read_small_text(path)?.as_bytes()).with_context(not_pem)?;
    ensure!(!authorities.is_empty(), not_pem());
    Ok(authorities)
}

impl Http {
    /// `timeout` is the time for one attempt, which may have several requests.
    pub fn open(base: &str, authorities: &[Certificate], timeout: Duration) -> anyhow::Result<Self> {
        let url = Url::parse(base).with_context(|| format!("`{base}` is not a URL"))?;
        Ok(Self(Arc::new(Shared {
            base: base.trim_end_matches('/').to_owned(),
            is_local: matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")),
            authorities: authorities.to_vec(),
            plain: OnceLock::new(),
            secure: OnceLock::new(),
            patience: timeout / 3,
            has_matched_weak_tag: AtomicBool::new(false),
        })))
    }
}

impl Shared {
    fn client(&self, url: &str) -> Result<&reqwest::Client, Failure> {
        let is_secure = url.starts_with("https:");
        let client = if is_secure { &self.secure } else { &self.plain }.get_or_init(|| {
            let mut builder = reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .retry(reqwest::retry::never())
                .user_agent(concat!("lostwrite/", env!("CARGO_PKG_VERSION")));
            if !is_secure || !self.authorities.is_empty() {
                builder = builder.tls_certs_only(self.authorities.clone());
            }
            if self.is_local { builder.no_proxy() } else { builder }.build()
        });
        client.as_ref().map_err(|error| {
            let causes = anyhow::Chain::new(error).join(": ");
            Failure::Rejected(format!("cannot set up TLS ({causes}); name a CA file with `ca` in [http]"))
        })
    }
}

#[async_trait]
impl Backend for Http {
    async fn connect(&self) -> Result<Box<dyn Connection>, StepError> {
        let (shared, cookies, throttle) = (self.0.clone(), Arc::default(), Throttle::default());
        Ok(Box::new(Visitor { shared, cookies, throttle, refused_weak_tag: None }))
    }

    fn rules(&self) -> Option<std::sync::Arc<dyn crate::database::confine::Rules>> {
        None
    }

    fn version(&self) -> Option<String> {
        None
    }
}

#[async_trait]
impl Connection for Visitor {
    async fn run(&mut self, statement: Statement) -> Result<Reply, StepError> {
        let Statement::Http(request) = statement else { return Err(wrong_statement()) };
        let deadline = Instant::now() + self.shared.patience;
        let mut response = self.send(&request).await?;
        while response.status() == StatusCode::TOO_MANY_REQUESTS
            && request.resends_after_429
            && Instant::now() + self.throttle.wait() < deadline
        {
            // Reading it frees its connection for the next request.
            read(response).await?;
            tokio::time::sleep(self.throttle.wait()).await;
            response = self.send(&request).await?;
        }
        let status = response.status();
        let reply = read(response).await?;
        self.check_weak_tag(&request, status)?;
        Ok(reply)
    }

    fn cookies(&self) -> Option<minijinja::Value> {
        Some(minijinja::Value::from_dyn_object(self.cookies.clone()))
    }

    fn pause(&self) -> Duration {
        self.throttle.wait()
    }
}

impl Visitor {
    async fn send(&mut self, request: &HttpRequest) -> Result<Response, Failure> {
        let base = if request.url.starts_with('/') { self.shared.base.as_str() } else { "" };
        let url = format!("{base}{}", request.url);
        let client = self.shared.client(&url)?;
        let mut builder = client.request(request.method.clone(), url);
        for (name, value) in &request.headers {
            builder = builder.header(name, value);
        }
        if let Some(body) = &request.body {
            builder = builder.body(body.clone());
        }
        let mut built = builder.build().map_err(sort)?;
        if let Some(cookies) = self.cookies.header_for(built.url()) {
            built.headers_mut().entry(COOKIE).or_insert(cookies);
        }
        // Gzip is decoded but not asked for: nginx makes the ETag of a reply weak when it compresses it.
        built.headers_mut().entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("identity"));
        let response = client.execute(built).await.map_err(sort)?;
        self.cookies.take_from(&response);
        self.throttle.hear(&response);
        Ok(response)
    }

    /// By the standard, If-Match never matches a weak ETag, so a retry would get 412 for ever.
    /// Some services do compare weak tags, and then a 412 is an ordinary conflict.
    fn check_weak_tag(&mut self, request: &HttpRequest, status: StatusCode) -> Result<(), Failure> {
        let weak = request.headers.iter().find(|(name, tag)| name == "if-match" && tag.starts_with("W/"));
        let Some((_, tag)) = weak else { return Ok(()) };
        let has_matched = &self.shared.has_matched_weak_tag;
        if has_matched.fetch_or(status.is_success(), Ordering::Relaxed)
            || status != StatusCode::PRECONDITION_FAILED
        {
            return Ok(());
        }
        let refused = Some((request.url.clone(), tag.clone()));
        let is_repeat = std::mem::replace(&mut self.refused_weak_tag, refused.clone()) == refused;
        let class = if is_repeat { Failure::Rejected } else { Failure::Conflict };
        let cause = "412 for a weak ETag (W/…) in If-Match, and the service has matched no weak tag so far; \
            have it send strong tags, or use a version from the body";
        Err(class(cause.to_owned()))
    }
}

async fn read(mut response: Response) -> Result<Reply, Failure> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(sort)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > LARGEST_REPLY {
            return Err(too_large());
        }
    }
    let joined = |name| {
        let values = response.headers().get_all(name).iter();
        values.map(|value| String::from_utf8_lossy(value.as_bytes())).join(", ")
    };
    let headers = response.headers().keys().map(|name| (name.to_string(), joined(name).into())).collect();
    let mut reply = Reply::default();
    reply.http = Some(HttpHead { status: response.status().as_u16(), headers });
    reply.body = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
        .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&bytes)));
    Ok(reply)
}

fn sort(error: reqwest::Error) -> Failure {
    let class = if error.is_connect() || error.is_builder() { Failure::Rejected } else { Failure::Unknown };
    class(excerpt(&format!("{:#}", anyhow::Error::from(error.without_url()))))
}
