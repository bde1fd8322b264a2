//! A guard's HTTP steps: where they go, the requests that they make, and what a status means.

use std::sync::Arc;

use minijinja::Environment;

use super::scope::Scope;
use super::template::{Encoding, RenderError, Template};
use crate::client::Failure;
use crate::database::{HttpRequest, Reply};

pub struct HttpStep {
    pub method: reqwest::Method,
    pub url: Template,
    pub headers: Vec<Header>,
    pub body: Option<(Template, Encoding)>,
    pub resends_after_429: bool,
    /// A login, or a form that makes something, answers its success with a redirect.
    pub accepts_redirect: bool,
    pub is_read: bool,
    /// It is part of a write, and no `settle` gives the service time to store it.
    pub must_be_stored: bool,
}

pub struct Header {
    /// In lower case.
    pub name: String,
    pub value: Template,
    /// It is left off while one of these variables is not set.
    pub waits_for: Vec<String>,
}

impl HttpStep {
    pub fn request(
        &self,
        environment: &Environment<'_>,
        scope: &Arc<Scope>,
    ) -> Result<HttpRequest, RenderError> {
        let mut headers = Vec::with_capacity(self.headers.len());
        for Header { name, value, waits_for } in &self.headers {
            // `cookies["XSRF-TOKEN"]` is listed as `cookies`.
            let is_unset = |variable: &String| variable == "cookies" || !scope.has(variable);
            let value = match value.text(environment, scope, Encoding::Header) {
                Err(error) if error.lacks_value && waits_for.iter().any(is_unset) => continue,
                value => value?,
            };
            // A header that comes out empty is left off, which is how one is made conditional.
            headers.extend((!value.trim().is_empty()).then(|| (name.clone(), value.trim().to_owned())));
        }
        let body = self.body.as_ref().map(|(body, encoding)| body.text(environment, scope, *encoding));
        Ok(HttpRequest {
            method: self.method.clone(),
            url: self.url.text(environment, scope, Encoding::Url)?.trim().to_owned(),
            headers,
            body: body.transpose()?,
            resends_after_429: self.resends_after_429,
        })
    }

    /// What a status means where the file does not say.
    pub fn judge(&self, reply: &Reply) -> Result<(), Failure> {
        let Some(head) = &reply.http else { return Ok(()) };
        let failure = match head.status {
            202 if self.is_read => Failure::Unknown,
            200..300 => return Ok(()),
            302 | 303 if self.accepts_redirect => return Ok(()),
            300..400 => {
                let place =
                    head.headers.get("location").map(|place| format!(" to {place}")).unwrap_or_default();
                return Err(Failure::Unknown(format!(
                    "{}, a redirect{place}, which is not followed",
                    head.status
                )));
            }
            409 | 412 => Failure::Conflict,
            423 | 429 => Failure::NoEffect,
            // A gateway may give up on a request that still goes through.
            408 | 499 => Failure::Unknown,
            400..500 => Failure::Rejected,
            _ => Failure::Unknown,
        };
        Err(failure(reply.describe()))
    }

    pub fn deferral(&self, reply: &Reply) -> Option<Failure> {
        let cause = "202, which does not say that the write is stored; give the service time with \
            `--param settle=500ms`, or add `ok_if = \"status == 202\"` if it is stored by then";
        (self.must_be_stored && reply.http.as_ref()?.status == 202)
            .then(|| Failure::Deferred(cause.to_owned()))
    }
}
