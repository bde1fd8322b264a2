//! Compiles HTTP requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::Compiler;
use crate::guard::file::StepFile;
use crate::guard::load::written_secret;
use crate::guard::quoting::Language;
use crate::guard::step::Request;
use crate::guard::template::{Encoding, Origin};
use crate::support::secret;
use crate::support::source::Source;

impl Compiler<'_> {
    pub(super) fn http_request(
        &mut self,
        source: &Arc<Source>,
        file: &StepFile,
        url: Origin,
    ) -> Result<Request> {
        if !["/", "http://", "https://", "{%"].iter().any(|start| url.text.starts_with(start)) {
            return Err(url.error_near("", "`url` starts with `/`, and follows `base_url` in [http]"));
        }
        let method = match self.origin(source, file.method.as_ref()) {
            Some(name) => name
                .text
                .to_uppercase()
                .parse()
                .map_err(|_| name.error_near("", "this is not an HTTP method"))?,
            None => reqwest::Method::GET,
        };
        let shared = self.guard.layers().filter_map(|(source, file)| Some((source, file.http.as_ref()?)));
        let shared =
            shared.flat_map(|(source, http)| http.headers.iter().map(move |header| (source, header)));
        let named: BTreeMap<String, Option<Origin>> = shared
            .chain(file.headers.iter().map(|header| (source, header)))
            .map(|(source, (name, code))| (name.to_ascii_lowercase(), self.origin(source, Some(code))))
            .collect();
        let body = self.origin(source, file.body.as_ref());
        let content_type = named.get("content-type").and_then(Option::as_ref).map(|value| value.text.clone());
        let mut headers = Vec::new();
        for (name, origin) in named.into_iter().filter_map(|(name, origin)| Some((name, origin?))) {
            if name.parse::<reqwest::header::HeaderName>().is_err() {
                return Err(origin.error_near("", &format!("`{name}` is not a header name")));
            }
            if secret::is_sensitive(&name) && !origin.text.contains("{{") {
                bail!(written_secret(&origin.source, origin.span.start, &format!("`{name}`")));
            }
            headers.push((name, self.template(origin, None)?));
        }
        let body = match (body, content_type) {
            (None, _) => None,
            (Some(body), Some(kind)) if kind.contains("form-urlencoded") => {
                Some((self.template(body, None)?, Encoding::Url))
            }
            (Some(body), Some(kind)) if !kind.contains("json") && body.text.contains("{{") => {
                return Err(body.error_near(
                    "{{",
                    &format!("values can go into a JSON body or a form, but not into {kind}"),
                ));
            }
            (Some(body), kind) => {
                if kind.is_none() {
                    let json = Origin { text: "application/json".to_owned(), ..body.clone() };
                    headers.push(("content-type".to_owned(), self.template(json, None)?));
                }
                Some((self.template(body, Some(Language::Json))?, Encoding::Json))
            }
        };
        Ok(Request::Http { method, url: self.template(url, None)?, headers, body })
    }
}
