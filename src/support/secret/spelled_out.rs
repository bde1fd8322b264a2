//! Finds the secrets that a command, a URL or a body spells out.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::judge::{is_distinctive, is_secret_pair, is_sensitive};

/// In quotes, which may themselves be escaped, or else a word.
const VALUE: &str = r#"(?:\\"([^"]*?)\\"|"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s"'`]+))"#;

fn pattern(text: &str) -> Regex {
    Regex::new(&text.replace("VALUE", VALUE)).expect("the pattern is fixed")
}

/// Forms that hold a secret in any text, also in a message that someone else wrote.
static UNMISTAKABLE: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    [
        // A URL's password. A port and a path, as in `host:80/?to=a@b`, are none.
        r#"://[^\s:/@"']*:((?:[0-9]*[^\s/0-9"',][^\s"',]*|[0-9]+))@"#,
        r"://([A-Za-z0-9_-]{20,})@",
        r#"[A-Za-z0-9_]:([^\s"']+)@(?:tcp|unix)\("#,
        r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([A-Za-z0-9/_-]{16,})",
        r"Bearer +([A-Za-z0-9._~+/=-]{16,})",
        r"(?-u:\b)((?:[sr]k_(?:live|test)_|sk-|gh[pousr]_|github_pat_|glpat-|xox[a-z]-)[A-Za-z0-9_-]{16,}|AKIA[A-Z0-9]{16})",
        r"(eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]+)",
    ]
    .map(pattern)
    .into()
});

/// The start of `NAME=`, `"name": ` or `--name `.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"([A-Za-z_][A-Za-z0-9_.-]*)\\?["']?[ \t]*[=:][ \t]*|(?:^|[\s"'])(--?[A-Za-z][A-Za-z0-9_.-]*)[\s\\]+"#,
    )
});
static AT_START: LazyLock<Regex> = LazyLock::new(|| pattern("^VALUE"));
static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?:^|\s)(?:-u|--user|--auth|--login)[ =]*["']?[A-Za-z][^\s:"']*:([^\s"'/][^\s"']*)"#)
});
/// `user:password@host`, Oracle's `user/password@host`, or a token in place of a user.
static BARE_LOGIN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:(?:^|[\s"'=])[A-Za-z0-9_]+[:/]|https?://)([^\s"'/:]+)@[A-Za-z0-9.-]+"#));
static SHORT_OPTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|\s)-[pPa] ?VALUE"));
static LOGS_IN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\s-[uU][A-Za-z]|\s-[uU] [A-Za-z0-9_]+(?:\s|$)|--user|mysql|mariadb|mongo|sshpass|redis-cli")
});
static SQL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(?:PASSWORD|IDENTIFIED (?:WITH \S+ )?BY) +'([^']+)'"));

/// The group that matched, for each match.
fn places<'a>(pattern: &'a Regex, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    pattern.captures_iter(text).filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.range()))
}

pub fn unmistakable(text: &str) -> Vec<Range<usize>> {
    // Most texts have none, and that is quicker to ask.
    UNMISTAKABLE
        .iter()
        .filter(|pattern| pattern.is_match(text))
        .flat_map(|pattern| places(pattern, text))
        .collect()
}

pub fn in_sql(text: &str) -> impl Iterator<Item = Range<usize>> {
    places(&SQL, text)
}

/// Each name with the place of its value.
pub fn pairs(text: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    pairs_named(text, |_| true)
}

fn pairs_named(text: &str, is_wanted: fn(&str) -> bool) -> impl Iterator<Item = (&str, Range<usize>)> {
    // A match of `--name ` may hide the next, so each search starts right after the name.
    let mut from = 0;
    let names = std::iter::from_fn(move || {
        let groups = NAME.captures_at(text, from)?;
        let name = groups.get(1).or(groups.get(2))?;
        from = name.end();
        Some((name, groups.get_match().end()))
    });
    names.filter(move |(name, _)| is_wanted(name.as_str())).filter_map(|(name, start)| {
        let (before, between, rest) = (&text[..name.start()], &text[name.end()..start], &text[start..]);
        let up_to = |ends: &dyn Fn(char) -> bool| start..start + rest.find(ends).unwrap_or(rest.len());
        let quote = before.chars().next_back().filter(|c| "\"'".contains(*c) && !between.contains(*c));
        let value = match quote {
            _ if rest.starts_with("//") || name.as_str().starts_with('-') && rest.starts_with('-') => {
                return None;
            }
            _ if before.ends_with(['?', '&']) => up_to(&|c| "&\"'".contains(c) || c.is_whitespace()),
            // A header's value is all that follows its name.
            Some(quote) if between.starts_with(':') => up_to(&|c| c == quote),
            None if before.is_empty() && between.starts_with(':') => up_to(&|c| c == '\n'),
            _ => places(&AT_START, rest).next().map(|place| start + place.start..start + place.end)?,
        };
        Some((name.as_str(), value))
    })
}

/// Also the forms that only a command has. A value such as `$TOKEN` is among them.
pub fn in_command(text: &str) -> Vec<Range<usize>> {
    let named = pairs(text).filter(|(name, place)| {
        let (before, value) = (text[..place.start].trim_end_matches('"'), &text[place.clone()]);
        // A parameter named `token` is most often a kind of version, as in `--param token=none`.
        let is_parameter = before.strip_suffix("token=").is_some_and(|before| {
            before.is_empty() || before.trim_end_matches([' ', '=']).ends_with("--param")
        });
        if is_parameter { is_distinctive(value) } else { is_secret_pair(name, value) }
    });
    let logs_in = LOGS_IN.is_match(text);
    let short = places(&SHORT_OPTION, text).filter(|place| {
        let (before, value) = (text[..place.start].trim_end_matches(['"', '\'']), &text[place.clone()]);
        let is_attached = before.ends_with("-p");
        let is_port = value.chars().all(|c| c.is_ascii_digit() || ":.".contains(c))
            && value.split(':').all(|part| part.len() < 6 || part.contains('.'));
        (is_attached || before.ends_with(' '))
            && !is_port
            && !value.starts_with(['-', '$'])
            && (logs_in || is_attached && is_distinctive(value) && !value.contains('='))
    });
    let bare = places(&BARE_LOGIN, text)
        .filter(|place| is_distinctive(&text[place.clone()]) && !text[place.end..].starts_with("@sha256"));
    let others = places(&LOGIN, text).chain(bare).chain(in_sql(text)).chain(unmistakable(text));
    named.map(|(_, value)| value).chain(short).chain(others).filter(|place| !place.is_empty()).collect()
}

/// The forms that are safe to mask in a message: `password=x` is one, but `token: expired` is not.
pub fn in_message(text: &str) -> Vec<Range<usize>> {
    let named = pairs_named(text, is_sensitive).filter(|(name, value)| {
        let is_assigned = text[..value.start].ends_with(['=', '"', '\'']);
        let value = &text[value.clone()];
        is_assigned
            && (is_distinctive(value)
                || ["password", "passwd", "secret"].iter().any(|end| name.to_lowercase().ends_with(end)))
    });
    named.map(|(_, value)| value).chain(unmistakable(text)).collect()
}

/// Whether it stands for a value that is kept elsewhere.
pub fn is_placeholder(value: &str) -> bool {
    let last_word = value.rsplit(' ').next().unwrap_or_default();
    last_word.starts_with('$') || value.starts_with(['$', '{', '[', '*', '`', '<']) || value.contains("{{")
}
