//! SQL text: its values put in place, the same on one line, and what it does.

use std::ops::Range;

use itertools::{Itertools, chain};
use serde_json::Value;
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, Tokenizer};

use crate::database::Database;
use crate::report::words::shorten;

const VALUE_CHARS: usize = 200;
/// Longer lists of columns and of assignments are cut down in the one-line form.
const COLUMNS_CHARS: usize = 32;
const ASSIGNMENTS_CHARS: usize = 140;

pub struct Sql {
    pieces: Vec<Piece>,
    /// Whether every parameter found its placeholder.
    pub holds_its_values: bool,
}

struct Piece {
    token: Token,
    /// As it was written, or the value of a placeholder.
    text: String,
    /// How many parentheses are open around it.
    depth: usize,
}

impl Piece {
    fn is(&self, keywords: &[Keyword]) -> bool {
        matches!(&self.token, Token::Word(word) if keywords.contains(&word.keyword))
    }

    fn name(&self) -> Option<&str> {
        if let Token::Word(word) = &self.token { Some(&word.value) } else { None }
    }

    /// Comments count as blank.
    fn is_blank(&self) -> bool {
        matches!(self.token, Token::Whitespace(_))
    }
}

impl Sql {
    pub fn parse(text: &str, params: &[Value], database: Option<Database>) -> Option<Self> {
        let syntax = database.and_then(|database| database.descriptor().sql);
        let tokens = Tokenizer::new(syntax.map_or(&GenericDialect, |syntax| syntax.lexicon), text)
            .tokenize_with_location()
            .ok()?;
        let (mut characters, mut at) = (text.chars().peekable(), Location::new(1, 1));
        let (mut pieces, mut depth, mut placed) = (Vec::new(), 0_usize, Vec::new());
        for token in tokens {
            let mut text = String::new();
            while let Some(character) = characters.next_if(|_| at < token.span.end) {
                text.push(character);
                at = if character == '\n' {
                    Location::new(at.line + 1, 1)
                } else {
                    Location::new(at.line, at.column + 1)
                };
            }
            if let Token::Placeholder(name) = &token.token {
                let index = name.get(1..).and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
                let index = index.unwrap_or(placed.len());
                text = params.get(index).map_or(text, literal);
                placed.push(index);
            }
            depth = depth.saturating_sub(usize::from(token.token == Token::RParen));
            let opens = token.token == Token::LParen;
            pieces.push(Piece { token: token.token, text, depth });
            depth += usize::from(opens);
        }
        Some(Self { pieces, holds_its_values: (0..params.len()).all(|index| placed.contains(&index)) })
    }

    /// With its line breaks and comments.
    pub fn whole(&self) -> String {
        self.pieces.iter().map(|piece| &piece.text).join("")
    }

    /// On one line, without comments. Of a long SET, only what mentions `key` stays. The WHERE always stays.
    pub fn brief(&self, key: Option<&str>) -> String {
        let is_long = |range: &Range<usize>, limit| self.line(range.clone()).chars().count() > limit;
        let lists = [self.clause(Keyword::SELECT, &[Keyword::FROM]), self.clause(Keyword::RETURNING, &[])];
        let mut cuts = lists.into_iter().flatten().filter(|list| is_long(list, COLUMNS_CHARS)).collect_vec();
        let has_long_set = self.set_clause().is_some_and(|set| is_long(&set, ASSIGNMENTS_CHARS));
        if let Some(key) = key.filter(|_| has_long_set) {
            let (kept, others): (Vec<_>, Vec<_>) =
                self.assignments().into_iter().partition(|range| self.line(range.clone()).contains(key));
            let joined = others
                .into_iter()
                .coalesce(|a, b| if a.end + 1 == b.start { Ok(a.start..b.end) } else { Err((a, b)) });
            cuts.extend(joined.filter(|_| !kept.is_empty()));
        }
        let (mut parts, mut from) = (Vec::new(), 0);
        for cut in cuts.into_iter().sorted_by_key(|cut| cut.start) {
            parts.push(self.line(from.min(cut.start)..cut.start));
            from = from.max(cut.end);
        }
        parts.push(self.line(from..self.pieces.len()));
        parts.join(" … ").replace("… ,", "…,").trim_end().to_owned()
    }

    /// The keyword that says what it does, and the table that it does it to.
    pub fn verb(&self) -> Option<(Keyword, Option<String>)> {
        use Keyword::{CALL, DELETE, FOR, FROM, INSERT, INTO, KEY, MERGE, REPLACE, SELECT, UPDATE};
        let words = self.pieces.iter().filter(|piece| !piece.is_blank()).collect_vec();
        let writes = |at: &usize| match at.checked_sub(1) {
            None => words[0].is(&[INSERT, UPDATE, DELETE, MERGE, REPLACE, CALL]),
            Some(before) => words[*at].is(&[INSERT, UPDATE, DELETE]) && !words[before].is(&[FOR, KEY]),
        };
        let verb =
            (0..words.len()).find(writes).or_else(|| words.iter().position(|word| word.is(&[SELECT])))?;
        let Token::Word(word) = &words[verb].token else { return None };
        let before_table =
            |piece: &&&Piece| piece.is(&[UPDATE, INTO, FROM]) && piece.depth == words[verb].depth;
        let mut rest = words[verb..].iter().skip_while(|piece| !before_table(piece)).skip(1).peekable();
        let mut table = rest.next();
        while rest.next_if(|piece| piece.token == Token::Period).is_some() {
            table = rest.next();
        }
        Some((word.keyword, table.and_then(|piece| piece.name()).map(str::to_lowercase)))
    }

    /// Whether it has this keyword outside all parentheses.
    pub fn has(&self, keyword: Keyword) -> bool {
        self.pieces.iter().any(|piece| piece.depth == 0 && piece.is(&[keyword]))
    }

    /// Each column that it sets, and whether the new value is worked out from the stored one.
    pub fn sets(&self) -> Vec<(String, bool)> {
        let assignment = |range: Range<usize>| {
            let pieces = &self.pieces[range];
            let (left, right) = pieces.split_at(pieces.iter().position(|piece| piece.token == Token::Eq)?);
            let column = left.iter().rev().find_map(Piece::name)?;
            let has_subquery = right.iter().any(|piece| piece.is(&[Keyword::SELECT]));
            Some((column.to_owned(), !has_subquery && right.iter().any(|piece| piece.name() == Some(column))))
        };
        self.assignments().into_iter().filter_map(assignment).collect()
    }

    fn set_clause(&self) -> Option<Range<usize>> {
        self.clause(Keyword::SET, &[Keyword::WHERE, Keyword::FROM, Keyword::RETURNING])
    }

    fn assignments(&self) -> Vec<Range<usize>> {
        let Some(set) = self.set_clause() else { return Vec::new() };
        let commas =
            set.clone().filter(|&at| self.pieces[at].depth == 0 && self.pieces[at].token == Token::Comma);
        chain!([set.start - 1], commas, [set.end]).tuple_windows().map(|(a, b)| a + 1..b).collect()
    }

    /// What follows a keyword, up to the first of `ends` or to the end of the statement.
    fn clause(&self, start: Keyword, ends: &[Keyword]) -> Option<Range<usize>> {
        let outer = || self.pieces.iter().enumerate().filter(|(_, piece)| piece.depth == 0);
        let from = outer().find(|(_, piece)| piece.is(&[start]))?.0 + 1;
        let end =
            outer().find(|(at, piece)| *at >= from && (piece.is(ends) || piece.token == Token::SemiColon));
        Some(from..end.map_or(self.pieces.len(), |(at, _)| at))
    }

    fn line(&self, range: Range<usize>) -> String {
        let pieces = self.pieces[range].iter().dedup_by(|a, b| a.is_blank() && b.is_blank());
        pieces.map(|piece| if piece.is_blank() { " " } else { &piece.text }).join("").trim().to_owned()
    }
}

fn literal(value: &Value) -> String {
    let quoted = |text: &str| format!("'{}'", shorten(text, VALUE_CHARS).replace('\'', "''"));
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::String(text) => quoted(text),
        Value::Array(_) | Value::Object(_) => quoted(&value.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::database::Database::{Mysql, Postgres, Sqlite};

    fn parsed(text: &str, params: &[Value], database: Database) -> Sql {
        Sql::parse(text, params, Some(database)).unwrap()
    }

    #[test]
    fn a_comment_does_not_swallow_the_where_clause() {
        let text = "UPDATE t SET a = ?, b = '-- é ?' -- keep it's ?\n  WHERE id = ?";
        let sql = parsed(text, &[json!("o'k"), json!(7)], Sqlite);
        assert_eq!(sql.brief(None), "UPDATE t SET a = 'o''k', b = '-- é ?' WHERE id = 7");
        assert_eq!(sql.whole(), "UPDATE t SET a = 'o''k', b = '-- é ?' -- keep it's ?\n  WHERE id = 7");
    }

    #[test]
    fn each_database_has_its_own_placeholders_and_comments() {
        let postgres = parsed("SELECT d #> $2 FROM t WHERE d ? $1", &[json!("a"), json!(null)], Postgres);
        assert_eq!(postgres.brief(None), "SELECT d #> NULL FROM t WHERE d ? 'a'");
        let mysql = parsed("DELETE FROM t # why\nWHERE a = 'it\\'s' AND b = ?", &[json!(1)], Mysql);
        assert_eq!(mysql.brief(None), "DELETE FROM t WHERE a = 'it\\'s' AND b = 1");
        assert!(!parsed("SELECT 1", &[json!(1)], Mysql).holds_its_values);
    }

    #[test]
    fn a_long_statement_keeps_the_key_at_fault_and_its_condition() {
        let others = |names: Range<u8>| names.map(|n| format!("column_{n} = f({n}, 'some text')")).join(", ");
        let text = format!("UPDATE t SET {}, note = NULL, {} WHERE id = 7", others(0..4), others(4..8));
        assert_eq!(
            parsed(&text, &[], Postgres).brief(Some("note")),
            "UPDATE t SET …, note = NULL, … WHERE id = 7"
        );
        assert_eq!(parsed(&text, &[], Postgres).brief(Some("other")), text);
        let select = parsed("SELECT t.id, t.note, t.quantity, t.settings FROM t WHERE id = 7", &[], Postgres);
        assert_eq!(select.brief(None), "SELECT … FROM t WHERE id = 7");
    }

    #[test]
    fn it_tells_what_a_statement_does() {
        let verb = |text| parsed(text, &[], Postgres).verb().map(|(verb, table)| (verb, table.unwrap()));
        assert_eq!(verb(r#"/* x */ SELECT f(a) FROM s."T" FOR UPDATE"#), Some((Keyword::SELECT, "t".into())));
        assert_eq!(
            verb("WITH x AS (SELECT 1 FROM y) UPDATE t SET a = 1"),
            Some((Keyword::UPDATE, "t".into()))
        );
        assert_eq!(verb("COMMIT"), None);
        let sets =
            parsed("UPDATE t SET n = t.n + 1, m = (SELECT m FROM t) + 1, t.k = 2 WHERE n = 1", &[], Mysql)
                .sets();
        assert_eq!(sets, [("n".into(), true), ("m".into(), false), ("k".into(), false)]);
    }
}
