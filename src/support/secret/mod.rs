//! Keeps passwords and tokens out of everything that lostwrite prints or saves.
//!
//! All output passes [`mask`] or [`mask_json`], which hide each *distinctive* secret, such as `Zq1madeup`.
//! A secret that is a word or a number could also be a guard's name or a count, so it is hidden only
//! in text that someone else wrote, by [`scrub`], and in commands, by [`mask_argument`].

mod copy;
mod judge;
mod spelled_out;
mod spelling;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use parking_lot::RwLock;
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::Value;

pub use self::copy::{copy_masked, knows_any};
pub use self::judge::{is_distinctive, is_secret_pair, is_sensitive};
use self::spelled_out::is_placeholder;
use self::spelling::Spellings;

pub const MASK: &str = "***";

/// Children inherit our environment, so its secrets are known from the start.
static KNOWN: LazyLock<RwLock<Known>> = LazyLock::new(|| {
    let mut known = Known::default();
    for (name, value) in std::env::vars_os() {
        known.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
    }
    RwLock::new(known)
});

#[derive(Default)]
struct Known {
    values: HashSet<String>,
    distinctive: Spellings,
    /// Hidden only where one is a whole word of someone else's text.
    words: Spellings,
}

impl Known {
    fn add(&mut self, secret: &str) {
        if !self.values.insert(secret.to_owned()) {
            return;
        }
        // Text may quote only a part: a line of a key, the token after `Bearer`, a password before `;`.
        let parts = secret.split(['\n', ' ', ';', '&']).map(|part| part.trim_end_matches([',', '}', '\\']));
        let decoded = percent_decode_str(secret).decode_utf8_lossy();
        let parts = parts.filter(|part| is_distinctive(part) && !part.trim_end_matches('=').contains('='));
        for form in [secret, &decoded].into_iter().chain(parts).filter(|form| !judge::is_common(form)) {
            if is_distinctive(form) { &mut self.distinctive } else { &mut self.words }.add(form);
        }
    }

    fn add_variable(&mut self, name: &str, value: &str) {
        let value = value.trim();
        let is_file = value.contains('/') && Path::new(value).exists();
        if is_secret_pair(name, value) && !is_file {
            self.add(value);
        }
        // Only a connection string, a command or JSON holds a secret among other things.
        if value.contains(['@', '=', '"', ' ', '_', '.']) && name != "LS_COLORS" && !is_file {
            // A generated password may hold any sign. In a web address, an `@` may well come after the port.
            let is_one_url = !value.contains(char::is_whitespace) && !value.starts_with("http");
            let whole = url_password(value).filter(|_| is_one_url);
            let inner = spelled_out::in_command(value).into_iter().chain(whole).map(|place| &value[place]);
            inner.filter(|inner| !is_passed_in(inner)).for_each(|inner| self.add(inner));
        }
    }

    fn scrub(&self, text: &str) -> String {
        // A letter may end an escape, as in `\n` or `%20`.
        let starts_word = |before: &str| {
            !before.ends_with(char::is_alphanumeric)
                || before.bytes().rev().take(3).any(|c| b"\\%".contains(&c))
        };
        let is_whole = |place: &Range<usize>| {
            let (before, after) = (text.get(..place.start), text.get(place.end..));
            before.is_none_or(starts_word)
                && !after.is_some_and(|after| after.starts_with(char::is_alphanumeric))
        };
        let words = self.words.find(text).into_iter().filter(is_whole);
        let spelled =
            spelled_out::in_message(text).into_iter().filter(|place| !is_placeholder(&text[place.clone()]));
        hide(text, self.distinctive.find(text).into_iter().chain(words).chain(spelled).collect()).into_owned()
    }
}

/// Hides a secret in all output from now on.
pub fn register(secret: &str) {
    if !KNOWN.read().values.contains(secret) {
        KNOWN.write().add(secret);
    }
}

/// Hides a value that a guard takes from the environment or from a login, as far as it may be a secret.
pub fn register_named(name: &str, value: &str) {
    let mut known = KNOWN.write();
    known.add_variable(name, value);
    // It may as well be a tenant's name or a date, which the results need.
    if value.len() >= 8 && !value.contains("://") && !judge::is_common(value) {
        let is_random = value.len() >= 20 && !value.contains([' ', '/', ':']) && is_distinctive(value);
        if is_random { known.add(value) } else { known.words.add(value) }
    }
}

/// For all text that leaves the process.
pub fn mask(text: &str) -> Cow<'_, str> {
    hide(text, KNOWN.read().distinctive.find(text))
}

/// The same for JSON or JSON Lines, which stay valid: only the insides of strings change.
pub fn mask_json(text: &str) -> Cow<'_, str> {
    static STRING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\\n]|\\.)*""#).expect("it is fixed"));
    if let Cow::Borrowed(_) = mask(text) {
        return Cow::Borrowed(text);
    }
    let masked = STRING.replace_all(text, |string: &regex::Captures| {
        match serde_json::from_str::<String>(&string[0]) {
            Ok(inside) => Value::from(mask(&inside)).to_string(),
            Err(_) => mask(&string[0]).into_owned(),
        }
    });
    Cow::Owned(masked.into_owned())
}

/// For text that comes back from a driver, a server or a program. Call it before cutting the text short.
pub fn scrub(text: &str) -> String {
    KNOWN.read().scrub(text)
}

fn hide(text: &str, mut places: Vec<Range<usize>>) -> Cow<'_, str> {
    if places.is_empty() {
        return Cow::Borrowed(text);
    }
    places.sort_by_key(|place| place.start);
    let (mut masked, mut done) = (String::new(), None);
    for place in places {
        let start = text.floor_char_boundary(place.start);
        if done.is_none_or(|done| start > done) {
            masked.extend([&text[done.unwrap_or(0)..start], MASK]);
        }
        done = done.max(Some(text.ceil_char_boundary(place.end)));
    }
    Cow::Owned(masked + &text[done.unwrap_or(0)..])
}

/// Masks the passwords in a URL and registers them. It reads the text itself, not a parsed URL,
/// because a URL that does not parse is just the one that an error will quote.
pub fn mask_url(url: &str) -> String {
    let in_query = |(name, value): &(&str, Range<usize>)| {
        url[..value.start].ends_with('=') && is_secret_pair(name, &url[value.clone()])
    };
    let in_query = spelled_out::pairs(url).filter(in_query).map(|(_, value)| value).collect();
    let url = hide_and_register(url, in_query);
    hide_and_register(&url, url_password(&url).into_iter().chain(spelled_out::unmistakable(&url)).collect())
}

fn url_password(url: &str) -> Option<Range<usize>> {
    let login = url.find("://")? + 3;
    let end = url.rfind('@')?;
    Some(login + url.get(login..end)?.find(':')? + 1..end)
}

/// Masks and registers what looks like a secret in one word of a command line, or in a whole command.
pub fn mask_argument(argument: &str) -> String {
    let (passed, written): (Vec<_>, _) = spelled_out::in_command(argument)
        .into_iter()
        .partition(|place| is_passed_in(&argument[place.clone()]));
    for place in passed {
        // With `--api-key "$ANYTHING"`, that variable is a secret whatever its name.
        let name = argument[place].rsplit('$').next().unwrap_or_default().trim_matches(['{', '}']);
        std::env::var(name).iter().for_each(|value| register(value));
    }
    let is_one_url = argument.contains("://") && !argument.contains(char::is_whitespace);
    let masked = hide_and_register(argument, written);
    mask(&if is_one_url { mask_url(&masked) } else { masked }).into_owned()
}

/// In a command, a password may well start with a sign. Only a variable, a template or a mask is none.
fn is_passed_in(value: &str) -> bool {
    static PASSED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:[A-Za-z]+ )?(?:\$[A-Z_][A-Z0-9_]*$|\$[({]|\$[a-z_]+$|\{[{%]|\*\*\*)")
            .expect("it is fixed")
    });
    PASSED.is_match(value)
}

fn hide_and_register(text: &str, mut places: Vec<Range<usize>>) -> String {
    places.retain(|place| !place.is_empty());
    places.iter().map(|place| &text[place.clone()]).filter(|secret| *secret != MASK).for_each(register);
    hide(text, places).into_owned()
}

/// The secrets that a command, a URL or a body spells out, where it could take them from a template or a variable.
pub fn spelled_out(text: &str) -> Vec<&str> {
    let values = spelled_out::in_command(text).into_iter().map(|place| &text[place]);
    values.filter(|value| !is_placeholder(value)).collect()
}

/// The same without the forms that are often data in a body, such as `"key": "user-1234"`.
pub fn clearly_spelled_out(text: &str) -> Vec<&str> {
    let values = spelled_out::in_message(text).into_iter().map(|place| &text[place]);
    values.filter(|value| !is_placeholder(value)).collect()
}

/// Whether a command that is to be kept in a guard file spells out a secret.
pub fn command_holds_secret(command: &str) -> bool {
    !clearly_spelled_out(command).is_empty() || spelled_out(command).into_iter().any(is_distinctive)
}

/// What follows `PASSWORD` or `IDENTIFIED BY`.
pub fn passwords_in_sql(text: &str) -> Vec<&str> {
    spelled_out::in_sql(text).map(|place| &text[place]).collect()
}

/// Whether a parameter's value is a secret, which may not be shown or saved.
pub fn is_secret_param(name: &str, value: &Value) -> bool {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    // Quoted, so that a value with spaces counts whole.
    let pair = format!("{name}={}", Value::from(text.as_str()));
    let is_registered = is_sensitive(name) && KNOWN.read().values.contains(&text);
    !value.is_boolean() && (is_registered || mask_argument(&pair) != pair || mask_argument(&text) != text)
}

/// Named values as they may be shown.
pub fn mask_params<'a>(params: impl IntoIterator<Item = (&'a String, &'a Value)>) -> BTreeMap<String, Value> {
    let shown = |(name, value): (&String, &Value)| {
        (name.clone(), if is_secret_param(name, value) { MASK.into() } else { value.clone() })
    };
    params.into_iter().map(shown).collect()
}

#[cfg(test)]
mod tests;
