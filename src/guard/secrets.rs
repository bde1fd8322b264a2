//! Refuses a guard file that spells out a secret, since its text goes into reports and counterexamples.

use anyhow::Result;
use itertools::Itertools;
use toml::de::{DeTable, DeValue};

use crate::support::secret::{self, clearly_spelled_out, is_distinctive, is_secret_pair, spelled_out};
use crate::support::source::Source;

pub fn refuse_secrets(source: &Source) -> Result<()> {
    if source.path.is_none() {
        return Ok(());
    }
    // Masking a comment does not change what the guard does.
    let comments = source.text.lines().filter_map(|line| line.split_once("# ")).map(|(_, comment)| comment);
    let in_comments: Vec<_> = comments.flat_map(spelled_out).filter(|value| is_distinctive(value)).collect();
    let table = DeTable::parse(&source.text)?;
    check(source, &mut Vec::new(), &DeValue::Table(table.into_inner()), 0)?;
    in_comments.into_iter().for_each(secret::register);
    Ok(())
}

fn check(source: &Source, keys: &mut Vec<String>, value: &DeValue<'_>, offset: usize) -> Result<()> {
    match value {
        DeValue::Table(table) => table.iter().try_for_each(|(key, inner)| {
            keys.push(key.get_ref().to_string());
            check(source, keys, inner.get_ref(), inner.span().start).map(|()| drop(keys.pop()))
        }),
        // The values that a parameter allows are choices, even if it is named `token`.
        DeValue::Array(_) if keys[0] == "params" => Ok(()),
        DeValue::Array(items) => {
            items.iter().try_for_each(|item| check(source, keys, item.get_ref(), item.span().start))
        }
        DeValue::String(text) if holds_secret(keys, text) => {
            Err(written_secret(source, offset, &format!("`{}`", keys.join("."))))
        }
        _ => Ok(()),
    }
}

/// Each kind of text is held only to the forms that are hardly ever data there.
fn holds_secret(keys: &[String], text: &str) -> bool {
    let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
    let any_distinctive = |values: Vec<&str>| values.into_iter().any(is_distinctive);
    let is_clear = |text: &str| !clearly_spelled_out(text).is_empty();
    let is_known = || secret::mask(text) != text;
    // Here a plain `token` is most often a version, as in `next_token = "clock"`.
    let is_secret = |name: &str, value: &str| {
        let may_be_version =
            name.ends_with("token") && !["api", "auth", "access"].iter().any(|word| name.contains(word));
        is_secret_pair(name, value) && !value.contains('{') && (is_distinctive(value) || !may_be_version)
    };
    match keys[..] {
        ["description" | "extends" | "sample" | "properties" | "defaults", ..] | [.., "let", _] => false,
        _ if text.split_whitespace().any(|word| word.contains("://") && is_clear(word)) => true,
        ["params", name] => is_secret(name, text) || any_distinctive(spelled_out(text)),
        ["service", "start"] => secret::command_holds_secret(text),
        [.., "url" | "base_url"] => {
            let mut pairs = text.split(['?', '&']).skip(1).filter_map(|pair| pair.split_once('='));
            pairs.any(|(name, value)| is_secret(name, value)) || is_known()
        }
        [.., "headers", name] => {
            secret::is_sensitive(name) && has_quoted_secret(text) || is_clear(text) || is_known()
        }
        [.., "body"] => is_clear(text) || is_known(),
        ["templates", ..] => any_distinctive(clearly_spelled_out(text)),
        ["setup" | "session", ..] => any_distinctive(secret::passwords_in_sql(text)),
        _ => false,
    }
}

/// As in `Bearer {{ "a1b2c3" }}` or `Basic {{ "me:a1b2c3" | base64 }}`, but not `{{ cookies["a1b2c3"] }}`.
fn has_quoted_secret(template: &str) -> bool {
    let code = template.split("{{").skip(1).filter_map(|code| Some(code.split_once("}}")?.0));
    let pieces = code.flat_map(|code| code.split(['"', '\'']).tuples());
    let mut quoted = pieces.filter(|(before, _)| !before.ends_with('[')).map(|(_, quoted)| quoted);
    quoted.any(|quoted| quoted.rsplit([':', ' ', '=']).next().is_some_and(is_distinctive))
}

/// Names the line without quoting it.
pub fn written_secret(source: &Source, offset: usize, holder: &str) -> anyhow::Error {
    let advice = "take it from the environment, as in `{{ env.TOKEN }}`, or `$TOKEN` in a command";
    let message = format!("{holder} holds a secret, and a guard's text goes into reports; {advice}");
    source.unquoted_error_at(offset, &message)
}
