//! Finds a `{{ }}` inside quotes, where a bound value cannot stand.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// MySQL alone lets a backslash escape a quote.
    Sql {
        backslash_escapes: bool,
    },
    Json,
}

/// The first such placeholder in a template's source.
pub fn quoted_placeholder(source: &str, language: Language) -> Option<&str> {
    let is_sql = language != Language::Json;
    let mut open_quote = None;
    let mut rest = source;
    while let Some(character) = rest.chars().next() {
        let through = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let length = match (character, open_quote) {
            _ if rest.starts_with("{{") && open_quote.is_some() => return Some(&rest[..through("}}")]),
            _ if rest.starts_with("{{") => through("}}"),
            _ if rest.starts_with("{%") => through("%}"),
            _ if rest.starts_with("{#") => through("#}"),
            (_, None) if is_sql && rest.starts_with("--") => through("\n"),
            (_, None) if is_sql && rest.starts_with("/*") => through("*/"),
            ('\\', Some(_)) if language != (Language::Sql { backslash_escapes: false }) => {
                rest.ceil_char_boundary(2)
            }
            ('"', None) | ('\'' | '`', None) if is_sql || character == '"' => {
                open_quote = Some(character);
                1
            }
            _ => {
                open_quote = open_quote.filter(|quote| *quote != character);
                character.len_utf8()
            }
        };
        rest = &rest[length..];
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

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
