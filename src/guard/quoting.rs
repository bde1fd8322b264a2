//! Finds the slips in a statement that depend on what is inside quotes.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// MySQL alone lets a backslash escape a quote.
    Sql {
        backslash_escapes: bool,
    },
    Json,
}

/// Walks a template's source past its comments, a tag or a character at a time. Each item is the
/// rest of the source, and whether a quote is open there.
fn scan(source: &str, language: Language) -> impl Iterator<Item = (&str, bool)> {
    let is_sql = language != Language::Json;
    let (mut rest, mut open_quote) = (source, None);
    let steps = std::iter::from_fn(move || {
        let (here, character, is_quoted) = (rest, rest.chars().next()?, open_quote.is_some());
        let through = |end: &str| here.find(end).map_or(here.len(), |at| at + end.len());
        let (length, is_comment) = match (character, open_quote) {
            _ if here.starts_with("{{") => (through("}}"), false),
            _ if here.starts_with("{%") => (through("%}"), true),
            _ if here.starts_with("{#") => (through("#}"), true),
            (_, None) if is_sql && here.starts_with("--") => (through("\n"), true),
            (_, None) if is_sql && here.starts_with("/*") => (through("*/"), true),
            ('\\', Some(_)) if language != (Language::Sql { backslash_escapes: false }) => {
                (here.ceil_char_boundary(2), false)
            }
            ('"' | '\'' | '`', None) if is_sql || character == '"' => {
                open_quote = Some(character);
                (1, false)
            }
            _ => {
                open_quote = open_quote.filter(|quote| *quote != character);
                (character.len_utf8(), false)
            }
        };
        rest = &here[length..];
        Some((!is_comment).then_some((here, is_quoted)))
    });
    steps.flatten()
}

/// The first `{{ }}` inside quotes, where a bound value cannot stand.
pub fn quoted_placeholder(source: &str, language: Language) -> Option<&str> {
    let (rest, _) = scan(source, language).find(|(rest, is_quoted)| *is_quoted && rest.starts_with("{{"))?;
    rest.split_inclusive("}}").next()
}

/// The first line of what follows a `;`. A `$$` block is one statement, and so may be the two arms of an `if`.
pub fn second_statement(source: &str, language: Language) -> Option<&str> {
    let after = scan(source, language).skip_while(|(rest, is_quoted)| *is_quoted || !rest.starts_with(';'));
    let mut code = after.map(|(rest, _)| rest).filter(|rest| rest.starts_with(char::is_alphabetic));
    code.next().filter(|_| !source.contains("$$") && !source.contains("{% el"))?.lines().next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_after_a_semicolon_is_a_second_statement() {
        let sql = Language::Sql { backslash_escapes: false };
        assert_eq!(second_statement("UPDATE a SET x = ';y';\n DELETE FROM b", sql), Some("DELETE FROM b"));
        assert_eq!(second_statement("UPDATE a SET x = ';y' /* ; z */; -- done", sql), None);
    }

    #[test]
    fn only_placeholders_inside_quotes_are_found() {
        let sql = Language::Sql { backslash_escapes: false };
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
