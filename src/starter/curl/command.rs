//! Reads curl commands as people paste them from a terminal, a manual or a browser.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use regex::{Captures, Regex};
use url::Url;

/// Options that change only what curl prints, or how patient it is.
const HARMLESS: [&str; 15] = [
    "-s",
    "-S",
    "-i",
    "-v",
    "-f",
    "-g",
    "-L",
    "--silent",
    "--show-error",
    "--include",
    "--verbose",
    "--fail",
    "--fail-with-body",
    "--location",
    "--compressed",
];
const HARMLESS_WITH_VALUE: [&str; 8] =
    ["-o", "--output", "-w", "--write-out", "-m", "--max-time", "-A", "--user-agent"];
/// A browser adds these, and the HTTP client sets its own.
const DROPPED_HEADERS: [&str; 8] = [
    "sec-",
    "user-agent",
    "accept-encoding",
    "accept-language",
    "content-length",
    "host",
    "connection",
    "priority",
];

pub struct Request {
    pub line: usize,
    pub method: String,
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub login: Option<(String, String)>,
    pub body: Option<String>,
}

impl Request {
    pub fn segments(&self) -> Vec<String> {
        self.url.path().split('/').filter(|segment| !segment.is_empty()).map(str::to_owned).collect()
    }
}

/// A command begins at each line that starts with `curl`, after any prompt.
pub fn parse_all(name: &str, text: &str) -> Result<Vec<Request>> {
    let start = Regex::new(r"(?m)^[ \t]*(?:[$%>] )?curl(?:\.exe)?\s").expect("it is a constant");
    let starts = text.len()..text.len();
    let starts = start.find_iter(text).map(|found| found.range()).chain([starts]);
    let commands = starts.tuple_windows().map(|(this, next)| {
        let line = text[..this.start].matches('\n').count() + 1;
        parse(line, &text[this.end..next.start]).with_context(|| format!("{name}, line {line}"))
    });
    commands.collect()
}

/// The words up to the first line break that is neither quoted nor escaped. What follows may be its output.
fn split(text: &str) -> Result<Vec<String>> {
    // Browsers write `$'...'`, with backslash escapes, when a value has a quote or a line break.
    let escaped = Regex::new(r"(\s)\$'((?:[^'\\]|\\.)*)'").expect("it is a constant");
    let text = escaped.replace_all(text, |found: &Captures| {
        let json = format!("\"{}\"", found[2].replace(r"\'", "'").replace('"', "\\\""));
        let value = serde_json::from_str(&json).unwrap_or(found[2].to_owned());
        format!("{}{}", &found[1], shell_words::quote(&value))
    });
    let ends = text.match_indices('\n').map(|(end, _)| end).filter(|end| !text[..*end].ends_with('\\'));
    let words = ends.chain([text.len()]).find_map(|end| shell_words::split(&text[..end]).ok());
    let ends_command = |word: &str| word.starts_with(['|', '>']) || [";", "&&"].contains(&word);
    Ok(words.context("a quote is never closed")?.into_iter().take_while(|word| !ends_command(word)).collect())
}

fn parse(line: usize, text: &str) -> Result<Request> {
    let (mut method, mut url, mut login, mut headers, mut data) = (None, None, None, Vec::new(), Vec::new());
    let mut words = split(text)?.into_iter().rev().collect_vec();
    while let Some(mut word) = words.pop() {
        // `-sX POST` is `-s -X POST`, and `-XPOST` is `-X POST`.
        if !word.starts_with("--") && word.starts_with('-') && word.len() > 2 && word.is_char_boundary(2) {
            let rest = word.split_off(2);
            words.push(if HARMLESS.contains(&word.as_str()) { format!("-{rest}") } else { rest });
        }
        let mut value = || words.pop().with_context(|| format!("{word} needs a value"));
        match word.as_str() {
            "-X" | "--request" => method = Some(value()?.to_uppercase()),
            "-H" | "--header" => {
                let header = value()?;
                let (name, value) = header.split_once(':').context("a header is written `Name: value`")?;
                headers.push((name.trim().to_owned(), value.trim().to_owned()));
            }
            "-b" | "--cookie" => headers.push(("Cookie".to_owned(), value()?)),
            "-u" | "--user" => {
                login =
                    value()?.split_once(':').map(|(user, password)| (user.to_owned(), password.to_owned()))
            }
            "-d" | "--data" | "--data-raw" | "--data-binary" | "--data-urlencode" | "--json" => {
                data.push(value()?)
            }
            "--url" => url = Some(value()?),
            option if HARMLESS.contains(&option) => {}
            option if HARMLESS_WITH_VALUE.contains(&option) => drop(value()?),
            option if option.starts_with('-') => {
                bail!("the option {option} has no place in a guard file; take it out")
            }
            _ => url = Some(word),
        }
    }
    let names_file = data.iter().any(|data| data.starts_with('@'));
    ensure!(!names_file, "the body is in a file; paste it into the command");
    let url = url.context("the command has no URL")?;
    ensure!(!url.contains("$"), "the URL has a shell variable; write its value out");
    let url = Url::parse(&if url.contains("://") { url } else { format!("http://{url}") })
        .context("the URL cannot be read")?;
    let in_url = url.password().map(|password| {
        let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        (decode(url.username()), decode(password))
    });
    let is_implied = |name: &str, value: &str| name == "content-type" && value == "application/json";
    headers.retain(|(name, value)| {
        let name = name.to_lowercase();
        !is_implied(&name, value)
            && !DROPPED_HEADERS
                .iter()
                .any(|dropped| name == *dropped || dropped.ends_with('-') && name.starts_with(dropped))
    });
    let method = method.unwrap_or(if data.is_empty() { "GET" } else { "POST" }.to_owned());
    let body = (!data.is_empty()).then(|| data.join("&"));
    Ok(Request { line, method, url, headers, login: login.or(in_url), body })
}
