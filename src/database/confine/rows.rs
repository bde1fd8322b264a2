//! Works out which of a statement's tables its conditions tie to the run's own rows.

use super::catalog::Table;
use super::tree::{Node, dotted, list, skip, until};
use super::{Catalog, ID, Marks, NUMBER};
use crate::database::Token;

/// The columns of a result, with the marks that every value in each has.
pub type Columns = Vec<(String, Marks)>;

/// A table, a subquery or a function that a statement takes rows from.
#[derive(Clone, Default)]
pub struct Source<'a> {
    pub alias: String,
    /// `None` for what is not a table.
    pub table: Option<String>,
    /// What the catalog has by that name.
    pub definitions: Vec<&'a Table>,
    /// The columns that are known to hold own values. For a subquery, all its columns.
    pub columns: Columns,
    /// Only rows that the run made take part.
    pub is_confined: bool,
}

impl Source<'_> {
    fn has(&self, column: &str) -> bool {
        self.columns.iter().any(|(name, _)| name == column)
            || self.definitions.iter().any(|table| table.columns.iter().any(|name| name == column))
    }

    pub fn marks(&self, catalog: &Catalog, column: &str) -> Marks {
        let table = self.table.as_deref().filter(|_| self.is_confined);
        let as_key = table.map_or(0, |table| catalog.key_mark(table, column));
        self.columns.iter().filter(|(name, _)| name == column).fold(as_key, |all, (_, marks)| all | marks)
    }

    /// What `*` stands for. A column without a name stands for those that are not known.
    pub fn all_columns(&self, catalog: &Catalog) -> Columns {
        match self.definitions[..] {
            [table] => table.columns.iter().map(|name| (name.clone(), self.marks(catalog, name))).collect(),
            [] if self.table.is_none() && !self.columns.is_empty() => self.columns.clone(),
            _ => vec![(String::new(), 0); 2000],
        }
    }
}

/// Which source a name such as `t.id` belongs to.
pub fn resolve(sources: &[Source<'_>], name: &[&str]) -> Option<usize> {
    match name {
        [.., alias, _] => sources.iter().position(|source| source.alias == *alias),
        [_] if sources.len() == 1 => Some(0),
        [column] => sources.iter().position(|source| source.has(column)),
        [] => None,
    }
}

/// Functions that give different results for different ids.
pub const RESPELLINGS: &str = "cast convert uuid_to_bin bin_to_uuid hex unhex lower upper md5 replace trim concat uuid \
    json_extract json_unquote jsonb_extract_path_text decode";

/// Gives the marks of an expression.
pub trait Values {
    fn catalog(&self) -> &Catalog;
    fn pipes_mean_or(&self) -> bool;
    fn value(&self, expression: &[Node], sources: &[Source<'_>]) -> Marks;
}

/// Notes in `sources` what must hold of every row that meets the condition.
pub fn apply(values: &impl Values, condition: &[Node], sources: &mut Vec<Source<'_>>) {
    let is_or = |node: &Node| node.is_among("or xor") || values.pipes_mean_or() && node.is("||");
    if condition.iter().any(is_or) {
        let arms = condition.split(is_or).map(|arm| {
            let mut theirs = sources.clone();
            apply(values, arm, &mut theirs);
            theirs
        });
        let arms: Vec<_> = arms.collect();
        for (index, source) in sources.iter_mut().enumerate() {
            source.is_confined = arms.iter().all(|arm| arm[index].is_confined);
        }
        return;
    }
    let mut is_in_between = false;
    let is_and = |node: &Node| {
        is_in_between |= node.is("between");
        node.is("and") && !std::mem::take(&mut is_in_between)
    };
    let parts: Vec<_> = condition.split(is_and).collect();
    // One table can confine the next, in any order.
    for part in parts.iter().cycle().take(parts.len() * if parts.len() > 1 { sources.len() } else { 1 }) {
        match (part, until(part, "= == <=> in like")) {
            ([Node::Group(inner)], _) => apply(values, inner, sources),
            (_, (left, [operator, right @ ..]))
                if operator.is("in") || operator.is("=") && right.first().is_some_and(|it| it.is("any")) =>
            {
                let right = skip(right, "any");
                let items = match right {
                    [Node::Group(inner)] => match &inner[..] {
                        [word, Node::Other(items)] if word.is("array") => items,
                        _ => inner,
                    },
                    _ => continue,
                };
                let marks = match items.first().is_some_and(|first| first.is_among("select with")) {
                    true => values.value(right, sources),
                    false => {
                        list(items).map(|item| values.value(item, sources)).reduce(|a, b| a & b).unwrap_or(0)
                    }
                };
                equate(values.catalog(), left, marks, sources);
            }
            (_, (left, [operator, right @ ..])) if operator.is("like") => {
                let marks = values.value(right, sources);
                equate(
                    values.catalog(),
                    left,
                    if marks & NUMBER == 0 || marks == Marks::MAX { marks & ID } else { 0 },
                    sources,
                );
            }
            (_, ([Node::Group(left)], [_, Node::Group(right)]))
                if list(left).count() > 1 && !right.iter().any(|it| it.is("select")) =>
            {
                for (left, right) in list(left).zip(list(right)) {
                    equate(values.catalog(), left, values.value(right, sources), sources);
                }
            }
            (_, (left, [_, right @ ..])) => {
                equate(values.catalog(), left, values.value(right, sources), sources);
                equate(values.catalog(), right, values.value(left, sources), sources);
            }
            // Only a parameter, since a column could be NULL on both sides.
            ([before @ .., value @ Node::Token(Token::Param(_))], _) => {
                let (left, operator) = until(before, "is");
                if matches!(operator, [_])
                    || matches!(operator, [_, not, _, from] if not.is("not") && from.is("from"))
                {
                    equate(
                        values.catalog(),
                        left,
                        values.value(std::slice::from_ref(value), sources),
                        sources,
                    );
                }
            }
            _ => {}
        }
    }
}

/// The expression equals a value with these marks.
pub fn equate(catalog: &Catalog, expression: &[Node], marks: Marks, sources: &mut [Source<'_>]) {
    let Some((name, is_bare)) = column(expression).filter(|_| marks != 0) else { return };
    let (Some(index), Some(column)) = (resolve(sources, &name), name.last()) else { return };
    let source = &mut sources[index];
    if is_bare {
        source.is_confined |= catalog.confines(&source.definitions, column, marks);
        if source.table.is_some() {
            source.columns.push(((*column).to_owned(), marks));
        }
    } else {
        source.is_confined |= marks & ID != 0;
    }
}

/// The column that an expression is, or is a respelling or a JSON member of, and whether it is just the column.
fn column(expression: &[Node]) -> Option<(Vec<&str>, bool)> {
    let is_member =
        |pair: &[Node]| matches!(pair, [operator, _] if operator.is_among(":: -> ->> #> #>> collate"));
    let (name, rest) = match expression {
        [function, Node::Group(arguments), rest @ ..] if function.is_among(RESPELLINGS) => {
            (column(until(arguments, ", as").0)?.0, rest)
        }
        [Node::Group(inner), rest @ ..] => (column(inner)?.0, rest),
        _ => dotted(expression),
    };
    let is_bare = expression.len() + 1 == 2 * name.len() && expression[0].name().is_some();
    (name.first().is_some_and(|name| !name.starts_with('@')) && rest.chunks(2).all(is_member))
        .then_some((name, is_bare))
}
