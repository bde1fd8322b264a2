//! An HTTP service.

use async_trait::async_trait;
use itertools::Itertools;
use serde_json::Value;
use url::Url;

use super::{
    Backend, Connection, HttpHead, LARGEST_REPLY, Reply, Statement, StepError, excerpt, too_large,
    wrong_statement,
};
use crate::client::Failure;

/// Clients share a pool, in which each open request has a connection to itself.
#[derive(Clone)]
pub struct Http {
    client: reqwest::Client,
    base: String,
}

impl Http {
    pub fn open(base: &str) -> Result<Self, Failure> {
        let url = Url::parse(base)?;
        let mut builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .user_agent(concat!("lostwrite/", env!("CARGO_PKG_VERSION")));
        if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            builder = builder.no_proxy();
        }
        Ok(Self { client: builder.build()?, base: base.trim_end_matches('/').to_owned() })
    }
}

#[async_trait]
impl Backend for Http {
    async fn connect(&self) -> Result<Box<dyn Connection>, StepError> {
        Ok(Box::new(self.clone()))
    }

    fn version(&self) -> Option<String> {
        None
    }
}

#[async_trait]
impl Connection for Http {
    async fn run(&mut self, statement: Statement) -> Result<Reply, StepError> {
        let Statement::Http(request) = statement else { return Err(wrong_statement()) };
        let url =
            if request.url.starts_with('/') { format!("{}{}", self.base, request.url) } else { request.url };
        let mut builder = self.client.request(request.method, url);
        for (name, value) in request.headers {
            builder = builder.header(name, value);
        }
        if let Some(body) = request.body {
            builder = builder.body(body);
        }
        let mut response = builder.send().await.map_err(sort)?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(sort)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > LARGEST_REPLY {
                return Err(too_large().into());
            }
        }
        let joined = |name| {
            let values = response.headers().get_all(name).iter();
            values.map(|value| String::from_utf8_lossy(value.as_bytes())).join(", ")
        };
        let headers = response.headers().keys().map(|name| (name.to_string(), joined(name).into())).collect();
        Ok(Reply {
            body: serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
                .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&bytes))),
            http: Some(HttpHead { status: response.status().as_u16(), headers }),
            ..Reply::default()
        })
    }
}

fn sort(error: reqwest::Error) -> StepError {
    let class = if error.is_connect() || error.is_builder() { Failure::Rejected } else { Failure::Unknown };
    class(excerpt(&format!("{:#}", anyhow::Error::from(error.without_url())))).into()
}
