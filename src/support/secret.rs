//! Keeps passwords and tokens out of everything that lostwrite prints or saves.

use std::collections::BTreeMap;

use parking_lot::RwLock;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

pub const MASK: &str = "***";

const QUOTES: [char; 2] = ['"', '\''];

static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// From now on, `scrub` hides this text, plain or percent-encoded.
pub fn register(secret: &str) {
    let mut secrets = SECRETS.write();
    let decoded = percent_decode_str(secret).decode_utf8_lossy().into_owned();
    for form in [secret.to_owned(), decoded, utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string()] {
        if !form.is_empty() && !secrets.contains(&form) {
            secrets.push(form);
        }
    }
    // Longest first, or a short secret would break up a long one that holds it.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
}

/// For text that comes back from a driver, a server or a program, any of which may echo a secret.
pub fn scrub(text: &str) -> String {
    let secrets = SECRETS.read();
    secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
}

/// Whether a header, an option or a variable of this name usually holds a secret.
pub fn is_sensitive(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['-', '_'], "");
    [
        "pass",
        "pwd",
        "secret",
        "token",
        "authorization",
        "cookie",
        "apikey",
        "credential",
        "authmechanismproperties",
    ]
    .iter()
    .any(|word| name.contains(word))
}

/// Masks the passwords in a URL and registers them. It reads the text itself, not a parsed URL,
/// because a URL that does not parse is just the one that an error will quote.
pub fn mask_url(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let rest = rest
        .split_inclusive(['?', '&'])
        .enumerate()
        .map(|(index, part)| match part.trim_end_matches('&').split_once('=') {
            Some((name, value)) if index > 0 && is_sensitive(name) => {
                format!("{name}={}{}", hide(value), if part.ends_with('&') { "&" } else { "" })
            }
            _ => part.to_owned(),
        })
        .collect::<String>();
    match rest.rsplit_once('@').and_then(|(login, place)| Some((login.split_once(':')?, place))) {
        Some(((user, password), place)) => format!("{scheme}://{user}:{}@{place}", hide(password)),
        None => format!("{scheme}://{rest}"),
    }
}

/// Masks what looks like a secret in one word of a command line, or in a whole command given as one.
pub fn mask_argument(argument: &str) -> String {
    let mut masked = String::new();
    let (mut rest, mut previous) = (argument, "");
    loop {
        let start = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\\');
        masked.push_str(&rest[..rest.len() - start.len()]);
        if start.is_empty() {
            return masked;
        }
        if previous.ends_with(':') && is_sensitive(previous) {
            // A header's value is all that follows its name.
            return masked + hide(start);
        }
        let word;
        (word, rest) = start.split_at(word_length(start));
        masked.push_str(&mask_word(previous, word));
        previous = word;
    }
}

/// Up to the first space that is not inside quotes.
fn word_length(text: &str) -> usize {
    let mut quote = None;
    let ends_word = |c: char| {
        quote = if QUOTES.contains(&c) && quote.is_none_or(|open| open == c) {
            quote.xor(Some(c))
        } else {
            quote
        };
        quote.is_none() && c.is_whitespace()
    };
    text.find(ends_word).unwrap_or(text.len())
}

fn mask_word(previous: &str, word: &str) -> String {
    let quoted =
        QUOTES.into_iter().find_map(|quote| Some((quote, word.strip_prefix(quote)?.strip_suffix(quote)?)));
    let login = word.split_once(':').filter(|_| ["-u", "--user"].contains(&previous));
    match (quoted, login, word.split_once('=').filter(|(name, _)| !name.contains("://"))) {
        _ if previous.starts_with('-') && !previous.contains('=') && is_sensitive(previous) => {
            hide(word).to_owned()
        }
        (_, Some((user, password)), _) => format!("{user}:{}", hide(password)),
        (Some((quote, inner)), ..) => format!("{quote}{}{quote}", mask_argument(inner)),
        (.., Some((name, value))) if is_sensitive(name) => format!("{name}={}", hide(value)),
        (.., Some((name, value))) => format!("{name}={}", mask_word(name, value)),
        _ => mask_url(word),
    }
}

fn hide(secret: &str) -> &'static str {
    register(secret.trim_matches(QUOTES));
    MASK
}

/// Whether a body or a command spells out a password, as in `"password": "x"` or `PASSWORD=x`,
/// where it could take it from a template or a variable.
pub fn spells_out_password(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let mut after_names = ["password", "passwd", "secret"].iter().flat_map(|name| text.split(name).skip(1));
    after_names.any(|rest| {
        let value = rest.trim_start_matches(['"', ' ']).strip_prefix([':', '=']).unwrap_or_default();
        value.trim_start().trim_start_matches(['"', '\'']).starts_with(char::is_alphanumeric)
    })
}

/// Named values as they may be shown.
pub fn mask_params<'a>(params: impl IntoIterator<Item = (&'a String, &'a Value)>) -> BTreeMap<String, Value> {
    let shown = |(name, value): (&String, &Value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let is_harmless = value.is_boolean() || mask_argument(&format!("{name}={text}")).ends_with(&text);
        (name.clone(), if is_harmless { value.clone() } else { MASK.into() })
    };
    params.into_iter().map(shown).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_masked_wherever_a_url_holds_them() {
        for (url, masked) in [
            ("postgres://app:hunter%402@db:5432/x", "postgres://app:***@db:5432/x"),
            ("mysql://app:un@es/ca#ped@db/x", "mysql://app:***@db/x"),
            (
                "postgres://db/x?password=p@ss:w0rd&sslmode=require",
                "postgres://db/x?password=***&sslmode=require",
            ),
            ("mongodb://app@a:1,b:2/?w=1", "mongodb://app@a:1,b:2/?w=1"),
        ] {
            assert_eq!(mask_url(url), masked);
        }
        assert_eq!(scrub("login failed for hunter@2"), "login failed for ***");
    }

    #[test]
    fn a_password_that_is_spelt_out_is_told_from_one_that_is_passed_in() {
        for text in [r#"{"Password": "hunter2"}"#, "DB_PASSWORD=hunter2 ./serve", "user=a&client_secret=b"] {
            assert!(spells_out_password(text), "{text}");
        }
        for text in
            [r#"{"password": {{ env.PASSWORD }}}"#, r#"PASSWORD="$DB_PASSWORD" ./serve"#, "cat secret.txt"]
        {
            assert!(!spells_out_password(text), "{text}");
        }
    }

    #[test]
    fn secrets_are_masked_inside_a_command() {
        for (command, masked) in [
            ("--param=password=zq84x", "--param=password=***"),
            ("x --password \\\n  zq85x -v", "x --password \\\n  *** -v"),
            ("x --token \"zq 86x\" -v", "x --token *** -v"),
            ("x -H 'Authorization: Bearer zq87x' -v", "x -H 'Authorization: ***' -v"),
            ("x -u me:zq88x", "x -u me:***"),
        ] {
            assert_eq!(mask_argument(command), masked);
        }
        assert_eq!(
            mask_argument("API_TOKEN=zq81x ./adapter --password zq82x --db=mysql://u:zq83x@h/d -v"),
            "API_TOKEN=*** ./adapter --password *** --db=mysql://u:***@h/d -v"
        );
    }
}
