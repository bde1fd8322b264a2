//! Labels SQL from its tokens. Text hides views, triggers and functions, so what is in doubt counts as a write.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::Value;
use sqlparser::tokenizer::{Token, Whitespace};

use super::label::{Effect, Label, Part};
use crate::database::Database;
use crate::database::descriptor::Quirks;
use crate::database::tokens::raw_tokens;

const LONGEST_TEXT: usize = 256 << 10;

/// Words that a bracket may follow without a call of the user's own code, or the start of such words.
const BUILT_IN: &str = "all and any array array_* as case cast char character coalesce concat connection_id \
    convert convert_tz count current_* currval database decimal else exists extract found_rows from \
    gen_random_uuid generate_series greatest has_* if ifnull in join json* last_insert_id lastval lateral least \
    lower max min nextval not now nullif numeric on or pg_* regexp_* row row_count row_to_json schema select \
    set_config string_to_* sum then timestamp timezone to_* union unix_timestamp unnest upper user utc_* uuid \
    values varchar version when where";

/// `params` are the values for the placeholders, in their order.
pub fn label_sql(text: &[u8], database: Database, params: &[Part]) -> Label {
    let syntax = database.descriptor().sql.filter(|_| text.len() <= LONGEST_TEXT);
    let tokens = syntax.and_then(|syntax| raw_tokens(syntax.lexicon, &String::from_utf8_lossy(text)).ok());
    let Some((syntax, tokens)) = syntax.zip(tokens) else {
        return Label::unknown("SQL that could not be read");
    };
    let mut unnumbered = params.iter();
    let statements = tokens.split(|token| *token == Token::SemiColon).filter_map(|tokens| {
        let words: Vec<&Token> =
            tokens.iter().filter(|token| !matches!(token, Token::Whitespace(_))).collect();
        let mut label = (!words.is_empty()).then(|| classify(&words, &syntax.quirks))?;
        write_out(tokens, &mut label, |placeholder| match placeholder.strip_prefix('$') {
            Some(number) => params.get(number.parse::<usize>().ok()?.checked_sub(1)?),
            None => unnumbered.next(),
        });
        Some(label)
    });
    Label { source: tokens.iter().find_map(source), ..statements.reduce(Label::then).unwrap_or_default() }
}

/// With its white space folded, and without comments.
fn write_out<'a>(tokens: &[Token], label: &mut Label, mut param: impl FnMut(&str) -> Option<&'a Part>) {
    let mut is_spaced = false;
    for token in tokens {
        let text = |text: &str| Part::Value(text.into());
        let part = match token {
            Token::Whitespace(_) => {
                is_spaced = !label.parts.is_empty();
                continue;
            }
            Token::Word(word) => Part::Text(word.to_string()),
            Token::Number(digits, _) => {
                digits.parse().map_or_else(|_| Part::Text(digits.clone()), |n| Part::Value(Value::Number(n)))
            }
            Token::Placeholder(name) => param(name).cloned().unwrap_or_else(|| Part::Text(name.clone())),
            Token::SingleQuotedString(value)
            | Token::DoubleQuotedString(value)
            | Token::EscapedStringLiteral(value)
            | Token::NationalStringLiteral(value) => text(value),
            Token::DollarQuotedString(quoted) => text(&quoted.value),
            other => match other.to_string() {
                sign if sign.chars().all(|c| c.is_ascii_punctuation() && !"'\"".contains(c)) => {
                    Part::Text(sign)
                }
                literal => Part::Bytes(literal.into_bytes()),
            },
        };
        if std::mem::take(&mut is_spaced) {
            label.push_text(" ");
        }
        match part {
            Part::Text(text) => label.push_text(&text),
            value => label.parts.push(value),
        }
    }
}

/// In lower case, and empty for anything but a word without quotes.
fn keyword(token: &Token) -> String {
    match token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_lowercase(),
        _ => String::new(),
    }
}

fn classify(tokens: &[&Token], quirks: &Quirks) -> Label {
    let words: Vec<String> = tokens.iter().map(|token| keyword(token)).collect();
    let has = |word: &str| words.iter().any(|other| other == word);
    let only = |effect| Label { effect, ..Label::default() };
    let first = words.iter().find(|word| !word.is_empty()).map_or("", String::as_str);
    let mut label = match first {
        "begin" | "start" | "set" | "show" | "savepoint" | "release" | "discard" | "reset" | "deallocate"
        | "use" | "listen" | "unlisten" | "prepare" | "fetch" | "move" | "close" | "describe" => {
            only(Effect::None)
        }
        "rollback" if has("to") => only(Effect::None),
        "rollback" | "abort" => only(Effect::Rollback),
        "commit" | "end" => only(Effect::Commit),
        "lock" | "unlock" => only(Effect::Lock),
        "do" if quirks.do_is_a_query => data_statement(tokens, &words),
        "declare" => data_statement(tokens, &words),
        "select" | "with" | "values" | "insert" | "update" | "delete" | "merge" | "replace" => {
            let label = data_statement(tokens, &words);
            let may_race = !quirks.writes_lock_their_reads || first != "select" && has("select");
            Label { allows_added_commit: label.effect == Effect::Write && may_race, ..label }
        }
        _ => only(Effect::Write),
    };
    label.forbids_added_commits = (quirks.forbids_added_commits)(first, &words);
    label
}

fn data_statement(tokens: &[&Token], words: &[String]) -> Label {
    let word = |index: usize| words.get(index).map_or("", String::as_str);
    let mut label = Label::default();
    let (mut locks, mut calls, mut selects_from_call) = (false, false, false);
    // For each open bracket, whether a comma there goes on with a list of tables.
    let mut lists = vec![false];
    for (index, token) in tokens.iter().enumerate() {
        let (before, here) = (word(index.wrapping_sub(1)), word(index));
        if let (Token::Word(name), Some(Token::LParen)) = (token, tokens.get(index + 1)) {
            let name = name.value.to_lowercase();
            locks |= name.contains("advisory") || ["get_lock", "release_lock"].contains(&name.as_str());
            calls |= !is_built_in(&name) && !name.ends_with("_lock");
        }
        locks |= matches!((before, here), ("for" | "key", "update" | "share") | ("share", "mode"));
        let is_write = match here {
            "update" => !["for", "key", "do", "then"].contains(&before),
            // MySQL needs no INTO.
            "insert" | "replace" => index == 0,
            "into" => ["insert", "merge", "replace", "ignore"].contains(&before),
            "from" => before == "delete",
            _ => false,
        };
        label.overwrites |=
            ["update", "delete"].contains(&here) && before != "for" || (index, here) == (0, "replace");
        match token {
            Token::LParen => lists.push(false),
            Token::RParen if lists.len() > 1 => drop(lists.pop()),
            _ => {}
        }
        let depth = lists.len() - 1;
        if ["from", "where", "set", "select", "group", "order", "limit", "returning", "for"].contains(&here) {
            lists[depth] = here == "from";
        }
        let precedes_table = ["from", "join"].contains(&here) || **token == Token::Comma && lists[depth];
        if !is_write && !precedes_table {
            continue;
        }
        let Some((name, is_call)) = table(&tokens[index + 1..]) else { continue };
        if is_write {
            label.written.insert(name.clone());
        } else if is_call {
            selects_from_call |= !is_built_in(&name);
            continue;
        }
        label.tables.insert(name);
    }
    let names_tables = !label.tables.is_empty();
    label.tables.retain(|name| !name.starts_with("pg_"));
    label.effect = match () {
        () if !label.written.is_empty() || label.overwrites && !locks => Effect::Write,
        () if selects_from_call || calls && !names_tables => Effect::Write,
        () if locks => Effect::Lock,
        () if label.tables.is_empty() => Effect::None,
        () => Effect::Read,
    };
    if label.effect == Effect::Lock {
        label.written.clone_from(&label.tables);
    }
    label
}

/// The name at the front, and whether a bracket follows it. Every table of a catalog is called `pg_`.
fn table(tokens: &[&Token]) -> Option<(String, bool)> {
    let modifiers = ["only", "lateral", "into", "ignore", "low_priority", "high_priority", "delayed"];
    let mut tokens = tokens.iter().skip_while(|token| modifiers.contains(&keyword(token).as_str()));
    let mut is_catalog = false;
    loop {
        let Token::Word(word) = tokens.next()? else { return None };
        let name = word.value.to_lowercase();
        is_catalog |=
            ["information_schema", "performance_schema", "pg_catalog", "dual"].contains(&name.as_str());
        match tokens.next() {
            Some(Token::Period) => {}
            next => {
                let name = if is_catalog { "pg_".to_owned() } else { name };
                return Some((name, matches!(next, Some(Token::LParen))));
            }
        }
    }
}

fn is_built_in(name: &str) -> bool {
    BUILT_IN
        .split(' ')
        .any(|known| known.strip_suffix('*').map_or(known == name, |start| name.starts_with(start)))
}

fn source(token: &Token) -> Option<String> {
    match token {
        Token::Whitespace(
            Whitespace::MultiLineComment(comment) | Whitespace::SingleLineComment { comment, .. },
        ) => source_in(comment),
        _ => None,
    }
}

/// A file and line anywhere in a comment, or else sqlcommenter's file or controller. The rest of a
/// comment is never shown.
pub(in crate::database) fn source_in(comment: &str) -> Option<String> {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            r"([\w./-]+\.(?:py|rb|[cm]?[jt]sx?|go|java|kt|scala|php|cs|exs?|rs):\d+)",
            r#"\b(?:file|source_location|caller)[=:]['"]?([\w./:-]+)"#,
            r#"\bcontroller[=:]['"]?([\w./:-]+)"#,
        ]
        .map(|pattern| Regex::new(pattern).expect("the patterns are valid"))
    });
    let comment = percent_decode_str(comment).decode_utf8_lossy();
    PATTERNS.iter().find_map(|pattern| Some(pattern.captures(&comment)?[1].to_owned()))
}
