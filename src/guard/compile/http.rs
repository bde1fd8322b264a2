//! Compiles HTTP requests, and what `[http]` and `[service]` say.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use itertools::Itertools;

use super::{Compiler, Section};
use crate::guard::Guard;
use crate::guard::file::StepFile;
use crate::guard::http::{Header, HttpStep};
use crate::guard::quoting::Language;
use crate::guard::secrets::written_secret;
use crate::guard::step::Request;
use crate::guard::template::{Encoding, Origin};
use crate::service::{Launch, Service, read_authorities};
use crate::support::secret;
use crate::support::source::Source;

pub fn service(guard: &Guard) -> Result<Option<Arc<Service>>> {
    let Some((source, section)) = guard.find(|file| file.service.as_ref()) else { return Ok(None) };
    let has_server = section.database.0.iter().any(|database| database.server().is_some());
    let has_base_url = guard.find(|file| file.http.as_ref()?.base_url.as_ref()).is_some();
    let problem = match (&section.start, section.proxy_port) {
        (None, None) => {
            Some("[service] needs `start`, or `proxy_port` for a service that you start yourself")
        }
        (_, Some(_)) if !has_server => Some("`proxy_port` needs a `database` that has a server"),
        (None, _) if !has_base_url => {
            Some("without `start`, `base_url` in [http] must say where the service listens")
        }
        _ => None,
    };
    if let Some(problem) = problem {
        let start = source.text.find("[service]").unwrap_or_default();
        return Err(source.error_at(start..start, problem));
    }
    let folder = Path::new(".").join(source.folder());
    // Someone may have to start it by hand.
    let usual_timeout = Duration::from_secs(if section.start.is_some() { 60 } else { 600 });
    Ok(Some(Service::shared(Launch {
        start: section.start.clone(),
        proxy_port: section.proxy_port.map(u16::from),
        folder: folder.canonicalize().unwrap_or(folder),
        ready: section.ready.clone(),
        timeout: section.timeout.map_or(usual_timeout, |span| span.0),
    })))
}

pub fn authorities(guard: &Guard) -> Result<Vec<reqwest::Certificate>> {
    let Some((source, path)) = guard.find(|file| file.http.as_ref()?.ca.as_ref()) else {
        return Ok(Vec::new());
    };
    read_authorities(&source.folder().join(path.get_ref()))
        .map_err(|error| source.error_at(path.span(), &format!("{error:#}")))
}

impl Compiler<'_> {
    pub(super) fn http_request(
        &mut self,
        source: &Arc<Source>,
        file: &StepFile,
        url: Origin,
        section: Section,
    ) -> Result<Request> {
        if !["/", "http://", "https://", "{%"].iter().any(|start| url.text.starts_with(start)) {
            return Err(url.error_near("", "`url` starts with `/`, and follows `base_url` in [http]"));
        }
        let method = match self.origin(source, file.method.as_ref()) {
            Some(name) => {
                let method = name.text.to_uppercase().parse();
                method.map_err(|_| name.error_near("", "this is not an HTTP method"))?
            }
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
            if self.spells_out_secret(&name, &origin.text) {
                bail!(written_secret(&origin.source, origin.span.start, &format!("`{name}`")));
            }
            let is_shared = !file.headers.keys().any(|own| own.eq_ignore_ascii_case(&name));
            let header = if is_shared { self.shared_header(name, origin) } else { self.header(name, origin) };
            headers.push(header?);
        }
        let body = match (body, content_type) {
            (None, _) => None,
            (Some(body), Some(kind)) if kind.contains("form-urlencoded") => {
                Some((self.template(body, None)?, Encoding::Url))
            }
            (Some(body), Some(kind)) if !kind.contains("json") && body.text.contains("{{") => {
                let hint = format!("values can go into a JSON body or a form, but not into {kind}");
                return Err(body.error_near("{{", &hint));
            }
            (Some(body), kind) => {
                if kind.is_none() {
                    let json = Origin { text: "application/json".to_owned(), ..body.clone() };
                    headers.push(self.header("content-type".to_owned(), json)?);
                }
                Some((self.template(body, Some(Language::Json))?, Encoding::Json))
            }
        };
        let conditions = [&file.unknown_if, &file.retry_if, &file.fail_if, &file.ok_if];
        let mut conditions = conditions.into_iter().filter_map(|code| self.origin(source, code.as_ref()));
        let resends_after_429 = !conditions.any(|condition| condition.text.contains("429"));
        Ok(Request::Http(HttpStep {
            method,
            url: self.template(url, None)?,
            headers,
            body,
            resends_after_429,
            accepts_redirect: section == Section::Preparation,
            is_read: section == Section::Read,
            must_be_stored: matches!(section, Section::Write | Section::Action)
                && self.settings.settle.is_zero(),
        }))
    }

    /// Whether a header's value, with the pieces that it includes, is a secret that it takes from nowhere else.
    fn spells_out_secret(&self, name: &str, text: &str) -> bool {
        let quoted = text.split(['"', '\'']).filter(|_| text.contains("include"));
        let pieces = quoted.filter_map(|name| self.environment.get_template(name).ok());
        let whole = pieces.fold(text.to_owned(), |whole, piece| whole + piece.source());
        for (param, value) in self.params.iter().filter(|_| secret::is_sensitive(name)) {
            if let Some(value) = value.as_str().filter(|_| whole.contains(&format!("params.{param}"))) {
                secret::register(value);
            }
        }
        !whole.contains("{{") && secret::is_secret_pair(name, whole.trim())
    }

    fn header(&mut self, name: String, origin: Origin) -> Result<Header> {
        Ok(Header { name, value: self.template(origin, None)?, waits_for: Vec::new() })
    }

    /// A header of `[http]` goes with every request, also with the login that is to give it its value.
    fn shared_header(&mut self, name: String, origin: Origin) -> Result<Header> {
        let files = self.guard.layers().map(|(_, file)| file);
        let steps = files.flat_map(|file| [&file.setup, &file.session, &file.create]).flatten();
        let later = steps.flat_map(|steps| &steps.0).flat_map(|step| step.lets.keys().cloned()).collect_vec();
        let outer = self.known.len();
        self.known.extend(later.clone());
        let header = self.header(name, origin)?;
        self.known.truncate(outer);
        let variables = self.environment.get_template(&header.value.name)?.undeclared_variables(true);
        // The names in an included piece are not listed, so such a header waits for them all.
        let includes = header.value.origin.text.contains("include");
        let is_used = |name: &String| variables.iter().any(|used| used.split('.').next() == Some(name));
        let cookies = variables.iter().filter(|used| used.starts_with("cookies")).cloned();
        let waits_for = later.into_iter().filter(|name| includes || is_used(name)).chain(cookies).collect();
        Ok(Header { waits_for, ..header })
    }
}
