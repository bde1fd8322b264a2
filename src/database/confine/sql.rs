//! The rules for SQL, with each answer remembered, since a guard sends the same few texts again and again.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::query::Reader;
use super::{Catalog, LAST_INSERT, Marks, NewKeys, Place, Rules, as_text, names, tree};
use crate::database::effects::MOST_TEXTS_TO_KEEP;
use crate::database::sql::Admin;
use crate::database::{Dialect, Param, SqlSyntax, Statement, StepError, statements, tokens, wrong_statement};

type Answer = Result<Option<Arc<NewKeys>>, String>;

pub struct SqlRules {
    syntax: &'static SqlSyntax,
    pub catalog: Catalog,
    pub place: Place,
    answers: RwLock<FxHashMap<u128, Answer>>,
}

impl SqlRules {
    /// `query` reads the [`Catalog`].
    pub async fn open(
        admin: &Admin,
        dialect: Dialect,
        query: &str,
        words: &BTreeSet<String>,
        is_fresh: bool,
    ) -> Result<Self, StepError> {
        let syntax = dialect.sql().ok_or_else(wrong_statement)?;
        let place = if is_fresh { Place::FreshSchema } else { Place::ExistingTables };
        Ok(Self::new(syntax, Catalog::read(admin, syntax, query, words).await?, place))
    }

    pub fn new(syntax: &'static SqlSyntax, catalog: Catalog, place: Place) -> Self {
        Self { syntax, catalog, place, answers: RwLock::default() }
    }

    /// `marks` has an entry for each parameter, and a last one for the latest insert's key.
    fn read(&self, text: &str, marks: &[Marks]) -> Answer {
        let tokens =
            tokens(self.syntax.lexicon, text).map_err(|error| format!("it cannot be read: {error}"))?;
        if self.syntax.has_modes && text.replace(r"\\", "").contains(r"\'") {
            return Err(
                r"where a string with `\'` ends depends on the server's sql_mode; write `''`".to_owned()
            );
        }
        names::check_reach(&tokens)?;
        if self.place != Place::ExistingTables {
            return names::check(&tokens, self.syntax, &self.catalog, self.place).map(|()| None);
        }
        let (mut new, all) = (NewKeys::default(), statements(&tokens).collect::<Vec<_>>());
        for statement in &all {
            if self.syntax.has_modes
                && !statement[0].is_any(&["set", "create"])
                && (text.contains("/*!") || text.contains("/*M!"))
            {
                return Err("whether a `/*! */` comment runs depends on the server's version".to_owned());
            }
            new = Reader::new(self.syntax, &self.catalog, marks).whole_statement(&tree::nest(statement)?)?;
        }
        let has_keys = new.generated != 0 || new.columns.iter().any(|(_, marks)| *marks != 0);
        // The rows of several statements come back as one list, so nothing can be learnt from them.
        if all.len() > 1
            && all
                .iter()
                .filter(|statement| statement.iter().any(|it| it.is_any(&["select", "returning"])))
                .count()
                > 1
        {
            return Ok(None);
        }
        Ok(has_keys.then(|| Arc::new(new)))
    }
}

impl Rules for SqlRules {
    fn check(&self, statement: &Statement, marks: &dyn Fn(&str) -> Marks) -> Answer {
        let Statement::Sql(sql) = statement else { return Ok(None) };
        let mut all = smallvec::SmallVec::<[Marks; 16]>::new();
        if self.place == Place::ExistingTables {
            all.extend(sql.params.iter().map(|param| match param {
                Param::Text(text) => marks(text),
                Param::Int(_) | Param::Uuid(_) => marks(&as_text(&param.to_json())),
                Param::Null | Param::Bool(_) | Param::Float(_) | Param::Json(_) | Param::Time(_) => 0,
            }));
            all.push(marks(LAST_INSERT));
        }
        let seed = std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, &all);
        let key = xxh3_128_with_seed(sql.text.as_bytes(), seed);
        if let Some(answer) = self.answers.read().get(&key) {
            return answer.clone();
        }
        let answer = self.read(&sql.text, &all);
        let mut answers = self.answers.write();
        if answers.len() >= MOST_TEXTS_TO_KEEP {
            answers.clear();
        }
        answers.insert(key, answer.clone());
        answer
    }
}
