//! Reads an OpenAPI file, together with the files beside it that it refers to.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use url::Url;

use crate::support::secret::mask_url;
use crate::support::source::read_text;

const LARGEST_DOWNLOAD: usize = 64 << 20;
const MOST_FILES: usize = 2000;

/// Documents by their addresses, in which each `$ref` is a whole address.
pub struct Documents {
    pub main: Url,
    pub all: BTreeMap<String, Value>,
    /// The addresses on other hosts, which were not followed.
    pub foreign: Vec<String>,
}

/// `headers` go only to the host that `place` names.
pub async fn load(place: &str, headers: &[(String, String)]) -> Result<Documents> {
    let main = match place.starts_with("http://") || place.starts_with("https://") {
        true => Url::parse(place).with_context(|| format!("{} is not a URL", mask_url(place)))?,
        false => {
            Url::from_file_path(std::path::absolute(place)?).map_err(|()| anyhow!("cannot read {place}"))?
        }
    };
    let mut documents = Documents { main: main.clone(), all: BTreeMap::new(), foreign: Vec::new() };
    let mut waiting = vec![main.clone()];
    while let Some(address) = waiting.pop() {
        let is_here =
            (address.scheme(), address.host(), address.port()) == (main.scheme(), main.host(), main.port());
        if !is_here {
            documents.foreign.push(address.to_string());
        } else if !documents.all.contains_key(address.as_str()) {
            ensure!(documents.all.len() < MOST_FILES, "{place} refers to over {MOST_FILES} files");
            let (name, text) = match address.scheme() {
                "file" => {
                    let path = address.to_file_path().unwrap_or_default();
                    let path = if address == main { Path::new(place) } else { &path };
                    (path.display().to_string(), read_text(path)?)
                }
                _ => {
                    let name = mask_url(address.as_str());
                    let text =
                        download(&address, headers).await.with_context(|| format!("cannot read {name}"))?;
                    (name, text)
                }
            };
            let mut document = parse(&text).with_context(|| format!("{name} is neither JSON nor YAML"))?;
            complete_references(&mut document, &address, &mut waiting);
            documents.all.insert(address.into(), document);
        }
    }
    Ok(documents)
}

fn parse(text: &str) -> Result<Value> {
    let text = text.trim_start_matches('\u{feff}');
    if text.trim_start().starts_with('{') {
        return Ok(serde_json::from_str(text)?);
    }
    // YAML's keys may be numbers, as status codes often are.
    let mut yaml: serde_norway::Value = serde_norway::from_str(text)?;
    yaml.apply_merge()?;
    Ok(serde_json::to_value(yaml)?)
}

async fn download(address: &Url, headers: &[(String, String)]) -> Result<String> {
    let client = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(Duration::from_secs(60));
    let client = if is_loopback(address) { client.no_proxy() } else { client };
    let request = headers
        .iter()
        .fold(client.build()?.get(address.clone()), |request, (name, value)| request.header(name, value));
    let mut reply = request.send().await.map_err(reqwest::Error::without_url)?;
    ensure!(reply.status().is_success(), "it answers {}", reply.status());
    let mut bytes = Vec::new();
    while let Some(chunk) = reply.chunk().await? {
        bytes.extend(chunk);
        ensure!(bytes.len() <= LARGEST_DOWNLOAD, "it is over {LARGEST_DOWNLOAD} bytes");
    }
    Ok(String::from_utf8(bytes)?)
}

pub fn is_loopback(address: &Url) -> bool {
    matches!(address.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

fn complete_references(value: &mut Value, base: &Url, files: &mut Vec<Url>) {
    if let Some(Value::String(reference)) = value.get_mut("$ref") {
        let (file, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        if let Ok(file) = if file.is_empty() { Ok(base.clone()) } else { base.join(file) } {
            *reference = format!("{file}#{pointer}");
            files.extend((file != *base).then_some(file));
        }
    }
    match value {
        Value::Object(members) => {
            members.values_mut().for_each(|member| complete_references(member, base, files))
        }
        Value::Array(items) => items.iter_mut().for_each(|item| complete_references(item, base, files)),
        _ => {}
    }
}
