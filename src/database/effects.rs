//! What a statement may do, as far as its text shows.

use std::cell::RefCell;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::tokens::{Lexicon, Token, statements, tokens};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Effects {
    /// True only where it is certain: a SELECT that calls a function may write.
    pub only_reads: bool,
    /// A read that takes no lock, or a plain BEGIN.
    pub is_plain_read: bool,
    /// It makes several changes, some of which may be committed before another fails.
    pub is_compound: bool,
    /// It is an INSERT, UPDATE, DELETE or REPLACE.
    pub changes_rows: bool,
    pub begins: bool,
    /// It commits or rolls back a whole transaction.
    pub ends: bool,
    pub attaches: bool,
}

/// How many texts a cache of what was worked out from them may hold.
pub(super) const MOST_TEXTS_TO_KEEP: usize = 4096;

impl Effects {
    /// A guard sends the same few texts again and again, so each thread reads a text once.
    pub(super) fn of_sql(lexicon: &'static Lexicon, dialect: u64, text: &str) -> Self {
        thread_local!(static KNOWN: RefCell<FxHashMap<u64, Effects>> = RefCell::default());
        KNOWN.with_borrow_mut(|known| {
            if known.len() >= MOST_TEXTS_TO_KEEP {
                known.clear();
            }
            let key = xxhash_rust::xxh3::xxh3_64_with_seed(text.as_bytes(), dialect);
            *known.entry(key).or_insert_with(|| match tokens(lexicon, text) {
                Ok(tokens) => Self::read(&tokens),
                Err(_) => Self { is_compound: true, ..Self::default() },
            })
        })
    }

    fn read(tokens: &[Token]) -> Self {
        let all = statements(tokens).collect_vec();
        let starts_with = |words| all.iter().any(|statement| statement[0].is_any(words));
        let has = |words| tokens.iter().any(|token| token.is_any(words));
        let only_reads = all.len() == 1 && starts_with(&["select"]) && !has(&["(", "into"]);
        let ends = |last: &&[Token]| {
            last[0].is_any(&["commit", "end", "rollback", "abort"]) && !last.iter().any(|it| it.is("to"))
        };
        let is_after_with = |(before, verb): (&Token, &Token)| before.is(")") && verb.is_any(VERBS);
        const VERBS: &[&str] = &["insert", "update", "delete", "replace"];
        Self {
            only_reads,
            is_plain_read: only_reads && !has(&["for", "lock"])
                || matches!(tokens, [only] if only.is("begin")),
            is_compound: all.len() > 1 || starts_with(&["call", "do", "execute"]),
            changes_rows: starts_with(VERBS)
                || starts_with(&["with"]) && tokens.iter().tuple_windows().any(is_after_with),
            begins: all.first().is_some_and(|first| first[0].is_any(&["begin", "start"])),
            ends: all.last().is_some_and(ends),
            attaches: starts_with(&["attach"]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::Dialect;

    fn effects(dialect: Dialect, text: &str) -> Effects {
        dialect.sql_effects(text)
    }

    #[test]
    fn comments_and_strings_hide_no_verb_and_make_none() {
        for text in
            ["-- billing\nCALL f()", "/* a /* b */ */ call f()", "DO $$ BEGIN END $$", "SELECT 1; SELECT 2"]
        {
            assert!(effects(Dialect::Postgres, text).is_compound, "{text}");
        }
        for text in ["# billing\nCALL f()", "/*!80000 CALL f() */"] {
            assert!(effects(Dialect::Mysql, text).is_compound, "{text}");
        }
        assert!(!effects(Dialect::Postgres, "/* CALL */ UPDATE t SET a = ';DO';").is_compound);
        assert!(effects(Dialect::Postgres, "/* (x) */ SELECT 'for (' FROM t").is_plain_read);
        assert!(!effects(Dialect::Postgres, "SELECT a FROM t FOR/**/UPDATE").is_plain_read);
        assert!(
            !effects(Dialect::Sqlite, "SELECT 'update', replace(a, 'x', '') FROM t -- delete").changes_rows
        );
        assert!(effects(Dialect::Sqlite, "WITH n AS (SELECT 1) REPLACE INTO t SELECT * FROM n").changes_rows);
        assert!(effects(Dialect::Sqlite, "/**/ END").ends && !effects(Dialect::Sqlite, "ROLLBACK TO a").ends);
    }
}
