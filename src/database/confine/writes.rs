//! Whether a statement in the user's own tables changes only rows that the run made.

use super::names::upper;
use super::query::{CLAUSES, Reader, renamed};
use super::rows::{Columns, Source, Values, apply, resolve};
use super::tree::{Node, clause, dotted, list, names, skip, until};
use super::{Marks, NewKeys};
use crate::database::Token;

const MODIFIERS: &str = "low_priority high_priority delayed quick ignore or rollback abort fail replace only";

/// Statements that change no row. Those that hold a query are searched for one that does.
const HARMLESS: &str = "set show use begin start commit end rollback abort savepoint release lock unlock pragma \
    attach detach analyze listen unlisten notify call";

impl Reader<'_> {
    pub fn whole_statement(&mut self, nodes: &[Node]) -> Result<NewKeys, String> {
        self.check_calls(nodes)?;
        self.statement(nodes)
    }

    fn statement(&mut self, nodes: &[Node]) -> Result<NewKeys, String> {
        let [verb, rest @ ..] = nodes else { return Ok(NewKeys::default()) };
        if verb.is("with") {
            return self.with(skip(rest, "recursive"), rest.first().is_some_and(|word| word.is("recursive")));
        }
        self.check_inner_statements(rest)?;
        let changed = match verb {
            Node::Group(inner) => return self.statement(inner).map(|_| NewKeys::default()),
            _ if verb.is_among("select values table") => {
                return Ok(NewKeys { columns: self.query(nodes), generated: 0 });
            }
            _ if verb.is_among("insert replace") => return self.insert(nodes),
            _ if verb.is("update") => self.update(rest)?,
            _ if verb.is("delete") => self.delete(skip(rest, MODIFIERS))?,
            _ if verb.is("merge") => self.merge(rest)?,
            _ if verb.is("pragma") && sets_version(rest) => {
                return Err("it changes a number that is kept in your database file".to_owned());
            }
            _ if (verb.is_among(HARMLESS) || verb.is("create") && only_adds(rest)) && !wraps_write(nodes) => {
                return Ok(NewKeys::default());
            }
            Node::Token(token) => {
                return Err(format!(
                    "lostwrite cannot show that this {} leaves your data as it is",
                    upper(token)
                ));
            }
            Node::Other(_) => return Err("it is no statement".to_owned()),
        };
        Ok(NewKeys {
            columns: self.columns(clause(rest, "returning", "order limit"), &changed),
            generated: 0,
        })
    }

    /// Each part of a WITH may be a write.
    fn with(&mut self, mut rest: &[Node], is_recursive: bool) -> Result<NewKeys, String> {
        loop {
            let (head, after) = until(rest, "as");
            let ([name, names @ ..], [Node::Group(part), after @ ..]) =
                (head, skip(after, "as not materialized"))
            else {
                return Err("its WITH cannot be read".to_owned());
            };
            let name = name.name().unwrap_or_default().to_owned();
            let mut inner = self.clone();
            inner.named.extend(is_recursive.then(|| (name.clone(), Columns::new())));
            let columns = inner.statement(part)?.columns;
            self.named.push((
                name,
                names.first().and_then(Node::group).map_or(columns.clone(), |names| renamed(&columns, names)),
            ));
            match after {
                [comma, next @ ..] if comma.is(",") => rest = next,
                _ => return self.statement(after),
            }
        }
    }

    /// Finds the writes that stand where a query would, as in `CREATE TABLE t AS WITH gone AS (DELETE ...)`.
    fn check_inner_statements(&self, nodes: &[Node]) -> Result<(), String> {
        for node in nodes {
            let (Node::Group(inner) | Node::Other(inner)) = node else { continue };
            match &inner[..] {
                [verb, next, ..]
                    if verb.is_among("with insert update delete merge") && next.name().is_some() =>
                {
                    drop(self.clone().statement(inner)?)
                }
                _ => self.check_inner_statements(inner)?,
            }
        }
        Ok(())
    }

    /// What the user's own routine does cannot be read, so it must at least be told which document to do it to.
    fn check_calls(&self, nodes: &[Node]) -> Result<(), String> {
        let is_call = nodes.first().is_some_and(|verb| verb.is("call"));
        for (at, node) in nodes.iter().enumerate() {
            if let Node::Group(inner) | Node::Other(inner) = node {
                self.check_calls(inner)?;
            }
            let (Some(name), next) = (node.name(), nodes.get(at + 1)) else { continue };
            let arguments = next.and_then(Node::group);
            let is_procedure = is_call && at > 0 && !next.is_some_and(|next| next.is("."));
            let is_function = arguments.is_some()
                && !(at > 0 && nodes[at - 1].is_among("into table exists on references"))
                && self.catalog.routines.iter().any(|routine| routine.1 == name);
            if name == "setval" && arguments.is_some() {
                return Err("it would change one of your sequences".to_owned());
            }
            let is_own = |argument: &[Node]| {
                self.value(argument.rsplit(|node| node.is_among("=> :=")).next().unwrap_or_default(), &[])
                    != 0
            };
            if (is_procedure || is_function) && !list(arguments.unwrap_or_default()).any(is_own) {
                return Err(format!(
                    "`{name}` may write, and is not given `{{{{ id }}}}`; pass that, or declare the function as one that does not write"
                ));
            }
        }
        Ok(())
    }

    fn update(&self, rest: &[Node]) -> Result<Vec<Source<'_>>, String> {
        let (tables, _) = until(skip(rest, MODIFIERS), "set");
        let from = clause(rest, "from", CLAUSES);
        let mut sources = self.targets(tables);
        let count = sources.len();
        sources.extend(self.sources(from));
        self.filter(
            if from.is_empty() { tables } else { from },
            clause(rest, "where", CLAUSES),
            &mut sources,
        );
        let replaces = rest.len() > 1 && rest[0].is("or") && rest[1].is("replace");
        if count <= 1 {
            require_confined(&sources.first().filter(|_| count == 1).cloned().unwrap_or_default())?;
        }
        // MySQL can update several tables at once, and changes those that SET names.
        for assignment in list(until(clause(rest, "set", "from"), CLAUSES).0) {
            let name = dotted(assignment).0;
            let changed = resolve(&sources[..count], &name).map_or(0..count, |index| index..index + 1);
            for source in &sources[changed] {
                require_confined(source)?;
                let is_in_key = |table: &&super::catalog::Table| {
                    (replaces || table.replaces)
                        && table.keys.values().flatten().any(|column| {
                            table.derives(column) || name.last().is_none_or(|name| name == column)
                        })
                };
                if source.definitions.iter().any(is_in_key) {
                    return Err(
                        "it sets a unique key, and would replace a row of yours that has the same".to_owned()
                    );
                }
            }
        }
        Ok(sources)
    }

    /// `FROM a [USING b]`, or on MySQL `a, b FROM a JOIN b` and `FROM a, b USING a JOIN b`.
    fn delete(&self, rest: &[Node]) -> Result<Vec<Source<'_>>, String> {
        let (named, from) = (until(rest, "from").0, clause(rest, "from", CLAUSES));
        let (targets, others) = if named.is_empty() {
            (until(from, "using").0, clause(from, "using", ""))
        } else {
            (named, from)
        };
        let (targets, mut sources) = (self.targets(targets), self.sources(others));
        let unlisted: Vec<_> = targets
            .iter()
            .filter(|target| !sources.iter().any(|it| it.alias == target.alias))
            .cloned()
            .collect();
        sources.splice(0..0, unlisted);
        self.filter(others, clause(rest, "where", CLAUSES), &mut sources);
        if targets.is_empty() {
            return Err("its table cannot be read".to_owned());
        }
        let mut changed =
            sources.iter().filter(|source| targets.iter().any(|target| target.alias == source.alias));
        changed.try_for_each(require_confined)?;
        Ok(sources)
    }

    fn merge(&self, rest: &[Node]) -> Result<Vec<Source<'_>>, String> {
        let mut sources = self.targets(until(skip(rest, "into"), "using").0);
        sources.extend(self.sources(clause(rest, "using", "on")));
        apply(self, clause(rest, "on", "when"), &mut sources);
        if rest.windows(2).any(|pair| pair[0].is("by") && pair[1].is("source")) {
            return Err("WHEN NOT MATCHED BY SOURCE is about all the other rows".to_owned());
        }
        sources.first().map_or(Ok(()), require_confined)?;
        Ok(sources)
    }

    /// The name after UPDATE, DELETE or INSERT means a table, even if WITH has defined the same.
    fn targets(&self, nodes: &[Node]) -> Vec<Source<'_>> {
        let mut reader = self.clone();
        let first = dotted(skip(nodes, "only")).0;
        reader.named.retain(|(name, _)| first != [name]);
        reader.sources(nodes)
    }

    /// A plain INSERT changes no row. An upsert changes the one that has the same key, so each key must hold an own value.
    fn insert(&self, nodes: &[Node]) -> Result<NewKeys, String> {
        let is_replace = until(nodes, "into").0.iter().take(3).any(|word| word.is("replace"));
        let start = skip(skip(&nodes[1..], MODIFIERS), "into");
        let after_name = match dotted(start).1 {
            [word, _, rest @ ..] if word.is("as") => rest,
            rest => rest,
        };
        let Some(mut target) = self.targets(&start[..start.len() - after_name.len()]).pop() else {
            return Err("its table cannot be read".to_owned());
        };
        let is_conflict = |at: &usize| {
            after_name[*at].is("on")
                && after_name.get(at + 1).is_some_and(|it| it.is_among("conflict duplicate"))
        };
        let mut conflicts: Vec<_> = (0..after_name.len()).filter(is_conflict).collect();
        conflicts.push(until(after_name, "returning").0.len().max(conflicts.last().copied().unwrap_or(0)));
        let given = self.given(&target, &after_name[..conflicts[0]]);
        let holds_own = |column: &String| {
            given.iter().any(|(name, marks)| {
                name == column && self.catalog.confines(&target.definitions, column, *marks)
            })
        };
        let is_omitted = |column: &String| {
            !given.is_empty()
                && given.iter().all(|(name, _)| name != column)
                && !target.definitions.iter().any(|table| table.derives(column))
        };
        let repeats =
            |column: &String| target.definitions.iter().any(|table| table.repeating.contains(column));
        let is_made_anew = |key: &[String]| key.iter().all(is_omitted) && !key.iter().all(repeats);
        let is_foreign = |key: &[String]| !key.iter().any(holds_own) && !is_made_anew(key);
        let is_new_table = target.definitions.is_empty()
            && target.table.as_ref().is_some_and(|name| self.catalog.would_know(name));
        let keys: Vec<_> = target.definitions.iter().flat_map(|table| table.keys.values()).collect();
        let foreign_key = keys.iter().find(|key| is_foreign(key));
        let check_every_key = || match foreign_key {
            Some(key) => Err(upsert_error(key)),
            None if keys.is_empty() && !is_new_table => {
                Err(format!("the unique keys of `{}` are not known", target.alias))
            }
            None => Ok(()),
        };
        if is_replace || target.definitions.iter().any(|table| table.replaces) {
            check_every_key()?;
        }
        for conflict in conflicts.windows(2).map(|ends| &after_name[ends[0] + 2..ends[1].max(ends[0] + 2)]) {
            let (key, action) = until(conflict, "do");
            let mut existing =
                vec![target.clone(), Source { alias: "excluded".to_owned(), ..Source::default() }];
            apply(self, clause(action, "where", ""), &mut existing);
            match key {
                _ if action.get(1).is_some_and(|word| word.is("nothing"))
                    || existing[0].is_confined
                    || is_new_table => {}
                [Node::Group(key), ..] => {
                    let key: Vec<_> = list(key).map(key_column).collect();
                    if !key.iter().any(holds_own) {
                        return Err(upsert_error(&key));
                    }
                }
                [_, word, name]
                    if word.is("constraint")
                        && let [table] = target.definitions[..]
                        && let Some(key) = name.name().and_then(|name| table.keys.get(name)) =>
                {
                    if is_foreign(key) {
                        return Err(upsert_error(key));
                    }
                }
                _ => check_every_key()?,
            }
        }
        let table = target.table.clone().unwrap_or_default();
        let generated = keys
            .iter()
            .filter(|key| is_made_anew(key))
            .fold(0, |all: Marks, key| all | self.catalog.key_mark(&table, &key[0]));
        target.is_confined = true;
        Ok(NewKeys { columns: self.columns(clause(after_name, "returning", ""), &[target]), generated })
    }

    /// The columns that an INSERT gives values. It is empty if they cannot be told.
    fn given(&self, target: &Source<'_>, nodes: &[Node]) -> Columns {
        let (names, rows) = match nodes {
            [Node::Group(names), rows @ ..]
                if !names.first().is_some_and(|first| first.is_among("select with")) =>
            {
                (Some(names), rows)
            }
            _ => (None, nodes),
        };
        let values = || self.clone().statement(skip(rows, "overriding system user")).map(|new| new.columns);
        let values = || {
            if rows.first().is_some_and(|word| word.is("value")) {
                self.query(rows)
            } else {
                values().unwrap_or_default()
            }
        };
        match (names, rows, &target.definitions[..]) {
            (_, [set, assignments @ ..], _) if set.is("set") => list(until(assignments, "as").0)
                .map(|assignment| {
                    (
                        super::tree::names(until(assignment, "=").0).concat(),
                        self.value(clause(assignment, "=", ""), &[]),
                    )
                })
                .collect(),
            (_, [default, ..], _) if default.is("default") => vec![(String::new(), 0)],
            (Some(names), ..) if names.is_empty() => vec![(String::new(), 0)],
            (Some(names), ..) => renamed(&values(), names),
            (None, _, [table]) => {
                let values = values();
                table
                    .columns
                    .iter()
                    .enumerate()
                    .map(|(at, name)| (name.clone(), values.get(at).map_or(0, |value| value.1)))
                    .collect()
            }
            (None, ..) => Vec::new(),
        }
    }
}

/// As MariaDB's `BEGIN NOT ATOMIC DELETE ...`, `SET STATEMENT ... FOR DELETE ...` and `ANALYZE DELETE ...` do.
fn wraps_write(nodes: &[Node]) -> bool {
    let is_write = |pair: &[Node]| {
        pair[0].is_among("update delete insert replace truncate drop alter atomic for")
            && pair[1].name().is_some()
    };
    !nodes[0].is("lock") && nodes.windows(2).any(is_write)
}

/// Migration tools keep their place in SQLite's `user_version`.
fn sets_version(pragma: &[Node]) -> bool {
    let (name, value) = dotted(pragma);
    !value.is_empty() && matches!(name.last(), Some(&("user_version" | "schema_version" | "application_id")))
}

/// Whether a CREATE makes something new that has no hold on existing rows.
fn only_adds(rest: &[Node]) -> bool {
    let is_tied = rest.windows(2).any(|pair| {
        pair[0].is("inherits")
            || pair[0].is("partition") && pair[1].is("of")
            || pair[0].is("union") && pair[1].is("=")
    });
    let kind = skip(rest, "temp temporary unlogged global local unique").first();
    !is_tied
        && matches!(kind, Some(Node::Token(Token::Word(kind))) if ["table", "index", "sequence", "type", "domain", "schema", "extension"].contains(&&**kind))
}

fn require_confined(source: &Source<'_>) -> Result<(), String> {
    if source.is_confined && source.table.is_some() {
        return Ok(());
    }
    Err(format!(
        "it could change rows of `{}` that the run did not make; confine it with `WHERE id = {{{{ id }}}} AND (the rest)`",
        source.table.as_ref().unwrap_or(&source.alias)
    ))
}

/// The column that a part of a conflict's key is, in whatever case of letters. Any other expression is empty.
fn key_column(part: &[Node]) -> String {
    match until(part, "collate").0 {
        [function, Node::Group(inner)] if function.is_among("lower upper") => key_column(inner),
        [Node::Group(inner)] => key_column(inner),
        name => names(name).concat(),
    }
}

fn upsert_error(key: &[String]) -> String {
    let key: Vec<_> = key.iter().map(|part| if part.is_empty() { "an expression" } else { part }).collect();
    format!(
        "it could overwrite a row of yours with the same ({}), since that key is not given `{{{{ id }}}}`",
        key.join(", ")
    )
}
