//! Follows own values through expressions, FROM lists and SELECTs.

use super::rows::{Columns, RESPELLINGS, Source, Values, apply, equate, resolve};
use super::tree::{Node, clause, dotted, list, names, skip, until};
use super::{Catalog, ID, Marks, NUMBER};
use crate::database::{SqlSyntax, Token};

/// The words that can end a FROM list or a WHERE clause. OFFSET and WINDOW are left out, since a column may have that name.
pub const CLAUSES: &str = "where group having order limit for lock returning into";
const NUMBERS: &str = "int integer bigint smallint signed unsigned decimal numeric real float double";
const JOINS: &str = ", join straight_join inner left right full cross natural outer";

#[derive(Clone)]
pub struct Reader<'a> {
    syntax: &'a SqlSyntax,
    pub catalog: &'a Catalog,
    /// For each parameter, and then for the latest insert's key.
    marks: &'a [Marks],
    /// What WITH has named so far.
    pub named: Vec<(String, Columns)>,
}

impl<'a> Reader<'a> {
    pub fn new(syntax: &'a SqlSyntax, catalog: &'a Catalog, marks: &'a [Marks]) -> Self {
        Self { syntax, catalog, marks, named: Vec::new() }
    }

    /// The columns of a SELECT or of VALUES. Anything else has none.
    pub fn query(&self, nodes: &[Node]) -> Columns {
        let arms = nodes.split(|node| node.is_among("union intersect except"));
        let arms = arms.map(|arm| match skip(arm, "all distinct") {
            [Node::Group(inner), ..] => self.query(inner),
            [verb, rest @ ..] if verb.is_among("values value") => {
                let row =
                    |row: &[Node]| list(row).map(|item| (String::new(), self.value(item, &[]))).collect();
                // What follows the rows, as in MySQL's `AS new (a, b)`, is no row.
                until(rest, "as")
                    .0
                    .iter()
                    .filter_map(Node::group)
                    .map(row)
                    .reduce(in_both)
                    .unwrap_or_default()
            }
            [verb, rest @ ..] if verb.is("select") => {
                let rest = skip(rest, "all distinct");
                let from = clause(rest, "from", CLAUSES);
                let mut sources = self.sources(from);
                self.filter(from, clause(rest, "where", CLAUSES), &mut sources);
                self.columns(until(until(rest, "from").0, CLAUSES).0, &sources)
            }
            _ => Vec::new(),
        });
        arms.reduce(in_both).unwrap_or_default()
    }

    /// A list after SELECT or RETURNING.
    pub fn columns(&self, items: &[Node], sources: &[Source<'_>]) -> Columns {
        let mut columns = Columns::new();
        for item in list(items) {
            match item {
                [star] if star.is("*") => {
                    columns.extend(sources.iter().flat_map(|source| source.all_columns(self.catalog)))
                }
                [.., alias, dot, star] if dot.is(".") && star.is("*") => {
                    let source = sources.iter().find(|source| Some(&*source.alias) == alias.name());
                    columns.extend(source.cloned().unwrap_or_default().all_columns(self.catalog));
                }
                [expression @ .., word, alias] if word.is("as") => {
                    columns
                        .push((alias.name().unwrap_or_default().to_owned(), self.value(expression, sources)));
                }
                [expression @ Node::Token(Token::Param(_)), Node::Token(Token::Word(alias))] => {
                    columns.push((alias.clone(), self.value(std::slice::from_ref(expression), sources)));
                }
                _ => columns.push((names(item).concat(), self.value(item, sources))),
            }
        }
        // A reply keeps only one of two columns with the same name.
        let is_repeated =
            |name: &String| !name.is_empty() && columns.iter().filter(|column| column.0 == *name).count() > 1;
        columns
            .iter()
            .map(|(name, marks)| (name.clone(), if is_repeated(name) { 0 } else { *marks }))
            .collect()
    }

    pub fn sources(&self, from: &[Node]) -> Vec<Source<'a>> {
        let items = from.split(|node| node.is_among(JOINS)).filter(|item| !item.is_empty());
        items.map(|item| self.source(until(item, "on using").0)).collect()
    }

    /// Applies a WHERE clause, and the conditions of the joins in `from`.
    pub fn filter(&self, from: &[Node], condition: &[Node], sources: &mut Vec<Source<'a>>) {
        apply(self, condition, sources);
        // An outer join keeps the rows that do not meet its condition.
        if from.iter().any(|node| node.is_among("left right full")) {
            return;
        }
        let joins: Vec<_> = from.split(|node| node.is_among(JOINS)).collect();
        for join in joins.iter().chain(joins.iter().rev()) {
            apply(self, clause(join, "on", ""), sources);
            for column in clause(join, "using", "")
                .first()
                .and_then(Node::group)
                .filter(|_| sources.len() == 2)
                .unwrap_or_default()
            {
                let marks = sources.iter().fold(0, |all, source| {
                    all | source.marks(self.catalog, column.name().unwrap_or_default())
                });
                sources
                    .chunks_mut(1)
                    .for_each(|source| equate(self.catalog, std::slice::from_ref(column), marks, source));
            }
        }
    }

    pub fn source(&self, item: &[Node]) -> Source<'a> {
        let (name, rest) = dotted(skip(item, "only lateral"));
        let mut source =
            Source { alias: name.last().copied().unwrap_or_default().to_owned(), ..Source::default() };
        let rest = match (&name[..], rest) {
            ([], [Node::Group(query), rest @ ..]) => {
                source.columns = self.query(query);
                rest
            }
            (_, [Node::Group(_), rest @ ..]) => rest,
            ([name], _) if let Some((_, columns)) = self.named.iter().rfind(|named| named.0 == *name) => {
                source.columns = columns.clone();
                rest
            }
            ([schema @ .., table], _) => {
                source.definitions = self.catalog.find(schema.last().copied(), table);
                source.table = Some((*table).to_owned());
                rest
            }
            ([], _) => rest,
        };
        if let [alias, after @ ..] = skip(rest, "as")
            && let Some(name) =
                alias.name().filter(|_| !alias.is_among("use force ignore indexed not partition with"))
        {
            source.alias = name.to_owned();
            if let Some(Node::Group(names)) = after.first() {
                source.columns = renamed(&source.columns, names);
                source.definitions.clear();
            }
        }
        source
    }
}

impl Values for Reader<'_> {
    fn catalog(&self) -> &Catalog {
        self.catalog
    }

    fn pipes_mean_or(&self) -> bool {
        self.syntax.has_modes
    }

    fn value(&self, expression: &[Node], sources: &[Source<'_>]) -> Marks {
        if expression.iter().any(|node| node.is("||")) {
            let pieces = expression.split(|node| node.is("||"));
            return if self.pipes_mean_or() { 0 } else { self.joined(pieces, sources) };
        }
        match expression {
            [value @ .., cast, kind] | [value @ .., cast, kind, Node::Group(_)]
                if cast.is_among(":: collate") && kind.name().is_some() =>
            {
                self.value(value, sources)
            }
            [Node::Token(Token::Param(index))] => {
                self.marks.split_last().and_then(|(_, params)| params.get(*index)).copied().unwrap_or(0)
            }
            [Node::Group(inner)] if inner.first().is_some_and(|first| first.is("select")) => {
                match self.query(inner)[..] {
                    [(_, marks)] => marks,
                    _ => 0,
                }
            }
            [Node::Group(inner)] => self.value(inner, sources),
            [function, Node::Group(none)]
                if none.is_empty() && function.is_among("last_insert_id last_insert_rowid lastval") =>
            {
                self.marks.last().copied().unwrap_or(0)
            }
            [function, Node::Group(arguments)] if function.is("concat") => {
                self.joined(list(arguments), sources)
            }
            [function, Node::Group(arguments)] if function.is_among(RESPELLINGS) => {
                let (value, kind) = until(arguments, ", as using");
                let mut marks = self.value(value, sources);
                // SQLite and MySQL turn text into 0, or into its first digits.
                if function.is_among("cast convert")
                    && marks & NUMBER == 0
                    && kind.iter().any(|it| it.is_among(NUMBERS))
                {
                    marks &= !ID;
                }
                // Only an id is still the run's own in another spelling. A UUID's bytes are the same key.
                if marks == Marks::MAX || function.is_among("cast uuid_to_bin") { marks } else { marks & ID }
            }
            _ => match dotted(expression) {
                (name, []) => resolve(sources, &name)
                    .zip(name.last())
                    .map_or(0, |(index, column)| sources[index].marks(self.catalog, column)),
                _ => 0,
            },
        }
    }
}

impl Reader<'_> {
    /// Text that is joined from pieces holds an id if one of them does, provided that each is a plain value.
    fn joined<'n>(&self, pieces: impl Iterator<Item = &'n [Node]>, sources: &[Source<'_>]) -> Marks {
        let marks = pieces.map(|piece| (self.value(piece, sources) & ID, piece.len() == 1));
        marks
            .map(|(id, is_plain)| (id != 0 || is_plain).then_some(id))
            .try_fold(0, |all, id| Some(all | id?))
            .unwrap_or(0)
    }
}

/// The same columns under the names in a list.
pub fn renamed(columns: &Columns, list: &[Node]) -> Columns {
    names(list)
        .into_iter()
        .enumerate()
        .map(|(at, name)| (name, columns.get(at).map_or(0, |column| column.1)))
        .collect()
}

fn in_both(first: Columns, second: Columns) -> Columns {
    first.into_iter().zip(second).map(|((name, marks), (_, other))| (name, marks & other)).collect()
}
