//! Reads a template as SQL or JSON before it has any values.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::database::{Lexicon, Token, statements, tokens};

#[derive(Clone, Copy)]
pub enum Language {
    Sql(&'static Lexicon),
    Json,
}

/// Stands for a `{{ }}`. It is a token to itself, and no template has it.
pub const HOLE: &str = " \u{fdd1} ";

/// A template with [`HOLE`] for each `{{ }}` and without its other tags, so that the arms of an `if` follow each other.
pub struct Outline<'a> {
    pub text: String,
    /// Each `{{ }}` as it was written.
    pub holes: Vec<&'a str>,
}

impl<'a> Outline<'a> {
    pub fn of(source: &'a str) -> Self {
        static TAG: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?s)\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}").expect("the pattern is valid")
        });
        let holes =
            TAG.find_iter(source).map(|tag| tag.as_str()).filter(|tag| tag.starts_with("{{")).collect();
        let text =
            TAG.replace_all(source, |tag: &Captures| if tag[0].starts_with("{{") { HOLE } else { " " });
        Self { text: text.into_owned(), holes }
    }
}

/// The first `{{ }}` inside quotes, where a bound value cannot stand.
pub fn quoted_placeholder(source: &str, language: Language) -> Option<&str> {
    let Outline { text, holes } = Outline::of(source);
    let text: String =
        text.split(HOLE).zip(0..).map(|(piece, number)| format!("{piece}{HOLE}{number} ")).collect();
    let number = |quoted: &str| quoted.split_once(HOLE)?.1.split(' ').next()?.parse::<usize>().ok();
    let found = match language {
        Language::Sql(lexicon) => tokens(lexicon, &text).ok()?.iter().find_map(|token| match token {
            Token::Text(quoted) | Token::Quoted(quoted) => number(quoted),
            Token::Word(_) | Token::Param(_) | Token::Symbol(_) => None,
        }),
        Language::Json => {
            text.replace(r"\\", "").replace(r#"\""#, "").split('"').skip(1).step_by(2).find_map(number)
        }
    };
    holes.get(found?).copied()
}

/// The first word of each statement, as it was written.
pub fn first_words<'a>(source: &'a str, lexicon: &Lexicon) -> Vec<&'a str> {
    let (lower, mut from) = (source.to_ascii_lowercase(), 0);
    let tokens = tokens(lexicon, &Outline::of(source).text).unwrap_or_default();
    let as_written = |word: &str| {
        let start = from + lower[from..].find(word)?;
        from = lower[start..].find(';').map_or(start, |length| start + length);
        source.get(start..start + word.len())
    };
    statements(&tokens).filter_map(|statement| statement[0].name()).filter_map(as_written).collect()
}

#[cfg(test)]
mod tests {
    use sqlparser::dialect::PostgreSqlDialect;

    use super::*;

    #[test]
    fn only_code_after_a_semicolon_is_a_second_statement() {
        let words = |source| first_words(source, &PostgreSqlDialect {});
        assert_eq!(words("UPDATE a SET x = ';y';\n DELETE FROM b"), ["UPDATE", "DELETE"]);
        assert_eq!(words("/* x */ UPDATE a SET x = ';y' /* ; z */; -- done"), ["UPDATE"]);
        assert_eq!(words("DO $body$ BEGIN a; b; END $body$"), ["DO"]);
    }

    #[test]
    fn only_placeholders_inside_quotes_are_found() {
        let sql = Language::Sql(&PostgreSqlDialect {});
        assert_eq!(quoted_placeholder("SET a = '{{ v }}'", sql), Some("{{ v }}"));
        assert_eq!(
            quoted_placeholder("SET a = 'it''s', b = {{ \"'\" ~ v }} -- don't\n, c = {{ w }}", sql),
            None
        );
        assert_eq!(
            quoted_placeholder(r#"{"a\"": {{ v }}, "props.{{ f.path }}": 1}"#, Language::Json),
            Some("{{ f.path }}")
        );
        assert_eq!(quoted_placeholder(r#"{"it's": {{ v }}}"#, Language::Json), None);
    }
}
