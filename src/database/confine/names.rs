//! Whether SQL stays inside a fresh schema. A bare name can only lead there, so this looks for the ways out.

use super::{Catalog, Place};
use crate::database::{SqlSyntax, Token, statements, tokens};

/// Statements that act only on what they name, or on their own connection.
const VERBS: &str = "select insert update delete replace merge with values table ( call do create alter drop truncate \
    rename comment begin start commit end rollback abort savepoint release lock unlock set reset show explain describe \
    analyze vacuum optimize reindex refresh prepare execute deallocate declare fetch close listen unlisten notify pragma \
    attach detach";

/// Those that must not be in the body of a routine either, where any word may begin a statement.
const SERVER_VERBS: &str =
    "use grant revoke reassign copy load discard kill flush purge install uninstall import";

/// What lives in a schema, and goes when that is dropped.
const OWN_OBJECTS: &str = "table tables index view sequence type domain function procedure routine trigger aggregate \
    operator rule policy collation statistics column constraint";

/// What belongs to a whole database or server.
const SHARED_OBJECTS: &str = "database schema role user group system instance tablespace owned server publication \
    subscription event cast language extension default foreign transform access large";

pub(super) fn is_among(token: &Token, words: &str) -> bool {
    words.split_whitespace().any(|word| token.is(word))
}

/// Refuses what reaches past tables and schemas, wherever the guard works.
pub(super) fn check_reach(all: &[Token]) -> Result<(), String> {
    for (at, token) in all.iter().enumerate() {
        let Some(name) = token.name() else { continue };
        let is_call = all.get(at + 1).is_some_and(|next| next.is("("));
        let is_after = |words: &[&str]| at > 0 && all[at - 1].is_any(words);
        let is_target = is_after(&["update", "into", "table", "truncate", "only"])
            || is_after(&["from"]) && at > 1 && all[at - 2].is("delete");
        const OUTSIDE: [&str; 7] =
            ["dblink", "lo_unlink", "lo_export", "lo_put", "pg_drop_", "query_to_xml", "pg_file_"];
        if is_call && OUTSIDE.iter().any(|start| name.starts_with(start))
            || is_after(&["into"]) && ["outfile", "dumpfile"].contains(&name)
        {
            return Err(format!("`{name}` reaches beyond the guard's tables"));
        }
        if is_target
            && (name.starts_with("pg_") && name != "pg_temp"
                || name == "sqlite_master"
                || name == "sqlite_schema")
            || name == "writable_schema"
        {
            return Err("it changes the server's catalog".to_owned());
        }
        let is_set = is_after(&["set", ","])
            && all[..at].iter().rev().take_while(|it| !it.is(";")).last().is_some_and(|it| it.is("set"));
        let is_global = ["global", "persist", "persist_only", "password", "default"].contains(&name)
            && is_set
            || ["@@global", "@@persist", "@@persist_only"].contains(&name) && (is_set || is_after(&["set"]));
        if is_global {
            return Err("it changes a setting of the whole server".to_owned());
        }
    }
    Ok(())
}

pub(super) fn check(
    all: &[Token],
    syntax: &SqlSyntax,
    catalog: &Catalog,
    place: Place,
) -> Result<(), String> {
    Checker { syntax, catalog, place }.statements(all, false)
}

struct Checker<'a> {
    syntax: &'a SqlSyntax,
    catalog: &'a Catalog,
    place: Place,
}

impl Checker<'_> {
    fn statements(&self, all: &[Token], mut is_body: bool) -> Result<(), String> {
        for statement in statements(all) {
            let verb = &statement[0];
            if !is_body && !is_among(verb, VERBS) {
                return Err(leaves(verb));
            }
            let is_routine = verb.is("do")
                || statement.get(2).is_some_and(|word| word.is("atomic"))
                || verb.is("create")
                    && object(statement).is_some_and(|it| is_among(it, "function procedure trigger"));
            if is_routine {
                self.quoted_body(statement)?;
            }
            // A body that is not in quotes has semicolons of its own, so it may go on to the end of the text.
            is_body |= is_routine && statement.iter().any(|token| token.is("begin"));
            for at in 0..statement.len() {
                let may_begin = at == 0
                    || is_routine && statement[at].is_any(&["create", "alter", "drop", "grant", "revoke"])
                    || (is_body || is_routine)
                        && is_among(&statement[at - 1], "begin then else loop do repeat row atomic");
                if may_begin {
                    self.start(&statement[at..])?;
                }
                self.token(statement, at)?;
            }
        }
        Ok(())
    }

    fn quoted_body(&self, statement: &[Token]) -> Result<(), String> {
        for (at, pair) in statement.windows(2).enumerate() {
            match pair {
                [key, Token::Word(language) | Token::Text(language) | Token::Quoted(language)]
                    if key.is("language")
                        && !["sql", "plpgsql", "text", "varchar"].contains(&&*language.to_lowercase()) =>
                {
                    return Err(format!("lostwrite cannot read code in the language {language}"));
                }
                [key, Token::Text(body)]
                    if key.is_any(&["as", "do"]) || at > 0 && statement[at - 1].is("language") =>
                {
                    let body = tokens(self.syntax.lexicon, body)
                        .map_err(|error| format!("its body cannot be read: {error}"))?;
                    check_reach(&body)?;
                    self.statements(&body, true)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Looks at what may be the start of a statement.
    fn start(&self, statement: &[Token]) -> Result<(), String> {
        let [verb, rest @ ..] = statement else { return Ok(()) };
        let setting = rest.iter().find(|token| !token.is_any(&["session", "local"]));
        let is_refused = match verb.name().unwrap_or_default() {
            "create" | "alter" | "drop" | "rename" | "comment"
                if rest.first().is_some_and(|next| next.name().is_some()) =>
            {
                match object(statement) {
                    // A new extension goes into the fresh schema.
                    Some(kind)
                        if is_among(kind, SHARED_OBJECTS) && !(verb.is("create") && kind.is("extension")) =>
                    {
                        let words = format!("{} {}", upper(verb), upper(kind));
                        return Err(format!("{words} reaches beyond the run's own schema"));
                    }
                    kind => kind.is_none() && !verb.is("comment"),
                }
            }
            "set" | "reset"
                if setting.is_some_and(|it| {
                    is_among(it, "role authorization schema all master replica slave binary persist")
                }) =>
            {
                !rest.get(1).is_some_and(|next| next.is("=") && verb.is("set") && !rest[0].is("role"))
            }
            "vacuum" | "reindex" => rest.iter().any(|token| is_among(token, "full into database system")),
            _ => {
                is_among(verb, SERVER_VERBS)
                    && rest.first().is_some_and(|next| next.name().is_some() || next.is("("))
                    && !rest[0].is_any(&["end", "else", "when"])
            }
        };
        if is_refused { Err(leaves(verb)) } else { Ok(()) }
    }

    fn token(&self, statement: &[Token], at: usize) -> Result<(), String> {
        let (before, rest) = statement.split_at(at);
        let is_after = |words: &str| before.last().is_some_and(|last| is_among(last, words));
        let is_foreign = |token: &Token| token.name().is_some_and(|name| self.catalog.schemas.contains(name));
        const PATH: &str = "it changes where a bare name leads, or who is acting";
        match rest {
            [schema, dot, name, ..] if dot.is(".") && is_foreign(schema) => self.qualified(statement, at, schema, name),
            [word, schema, ..] if word.is("schema") && is_foreign(schema) => Err(format!("it names the schema `{}`, which is not the run's", schema.name().unwrap_or_default())),
            [setting, ..] if setting.name() == Some("search_path") && is_after("set reset session local") => {
                // A function may keep the path under which it was made.
                if rest.get(1).is_some_and(|next| next.is("from")) { Ok(()) } else { Err(PATH.to_owned()) }
            }
            [function, open, argument, after, ..] if open.is("(") && function.name() == Some("set_config") => match argument {
                Token::Text(name) if after.is(",") && !["search_path", "role", "session_authorization"].contains(&&*name.to_lowercase()) => Ok(()),
                _ => Err(PATH.to_owned()),
            },
            [function, open, Token::Text(name), ..] if open.is("(") && function.is_any(&["setval", "nextval"]) && name.contains('.') => {
                Err(format!("it changes the sequence `{name}`, which is not the run's"))
            }
            [word, next, ..] if word.is("execute") && !next.is_any(&["function", "procedure", ",", "=", ")"]) && self.place != Place::FreshSchemaAndRole => {
                Err("lostwrite cannot read the SQL that EXECUTE runs, and the server cannot confine it under this login".to_owned())
            }
            _ => Ok(()),
        }
    }

    /// `schema.name`, where the first word is also the name of a schema that is not the run's.
    fn qualified(&self, statement: &[Token], at: usize, schema: &Token, name: &Token) -> Result<(), String> {
        let pair = (schema.name().unwrap_or_default().to_owned(), name.name().unwrap_or_default().to_owned());
        let is_after = |words: &str| at > 0 && is_among(&statement[at - 1], words);
        let is_defined = is_after(
            "table exists to view function procedure trigger type domain sequence index routine aggregate into",
        );
        let only_reads =
            statement[0].is_any(&["select", "insert"]) && !statement.iter().any(|token| token.is("delete"));
        let is_known =
            !self.catalog.find(Some(&pair.0), &pair.1).is_empty() || self.catalog.routines.contains(&pair);
        // The guard's own table or alias may have the name of a schema, and then this is one of its columns.
        let is_bare = |(place, token): (usize, &Token)| {
            token.name() == schema.name() && !statement.get(place + 1).is_some_and(|next| next.is("."))
        };
        let is_column = !is_known
            && !statement[0].is_any(&["drop", "alter"])
            && statement.iter().enumerate().any(is_bare);
        let is_read =
            is_after("like") || is_after("from join") && only_reads && !self.catalog.routines.contains(&pair);
        let is_harmless = self.catalog.harmless.contains(&pair) && !statement[0].is("drop");
        match is_read || (is_column || is_harmless) && !is_defined {
            true => Ok(()),
            false => Err(format!(
                "it names `{}.{}`, which is outside the run's own schema; leave out `{0}.`",
                pair.0, pair.1
            )),
        }
    }
}

/// The kind of thing that a CREATE, ALTER or DROP is about.
fn object(statement: &[Token]) -> Option<&Token> {
    let is_definer = |at: usize| statement[at - 1].is("=");
    (1..statement.len())
        .find(|&at| {
            !is_definer(at)
                && (is_among(&statement[at], OWN_OBJECTS) || is_among(&statement[at], SHARED_OBJECTS))
        })
        .map(|at| &statement[at])
}

pub(super) fn upper(token: &Token) -> String {
    token.name().map_or_else(|| "this".to_owned(), str::to_uppercase)
}

fn leaves(verb: &Token) -> String {
    format!("{} can reach beyond the run's own schema", upper(verb))
}
