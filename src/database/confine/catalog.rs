//! What the server says about the names that a guard uses.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::Value;

use super::{ID, Marks, NUMBER};
use crate::database::sql::Admin;
use crate::database::{Param, SqlSyntax, StepError};

/// Names are in lower case.
#[derive(Debug, Default)]
pub struct Catalog {
    /// The schemas or databases that are not the run's.
    pub schemas: BTreeSet<String>,
    /// Types, and functions that cannot write, with their schemas.
    pub harmless: BTreeSet<(String, String)>,
    /// Functions and procedures that may write, with their schemas.
    pub routines: BTreeSet<(String, String)>,
    /// The guard names a setting that only a superuser may change.
    pub needs_privileges: bool,
    tables: Vec<Table>,
    /// The tables and columns for which [`Marks`] has a bit.
    keys: Vec<(String, String)>,
    /// The guard changes where a bare name leads, so it may mean any table of that name.
    is_unsure: bool,
    /// The names that were asked about.
    words: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub struct Table {
    pub schema: String,
    pub name: String,
    /// Whether its bare name leads to it.
    is_visible: bool,
    pub columns: Vec<String>,
    numeric: Vec<String>,
    /// The columns of each unique key, by the key's name. A part that is an expression is empty.
    pub keys: BTreeMap<String, Vec<String>>,
    /// The names of the keys that hold for only some rows.
    partial_keys: Vec<String>,
    generated: Vec<String>,
    /// Where an INSERT leaves one of these out, it gets a value that another row may have too.
    pub repeating: Vec<String>,
    /// Each column that is a foreign key, with the table that it refers to.
    references: Vec<(String, String)>,
    /// Its definition lets a plain INSERT or UPDATE replace another row.
    pub replaces: bool,
}

impl Catalog {
    /// `query` has `WORDS` where the list of the guard's words belongs. Each of its rows has a kind, a schema, a name,
    /// a column, and for a key its name or for a reference its table. Columns come in their order.
    pub async fn read(
        admin: &Admin,
        syntax: &SqlSyntax,
        query: &str,
        words: &BTreeSet<String>,
    ) -> Result<Self, StepError> {
        let list = words
            .iter()
            .cloned()
            .chain([String::new()])
            .map(|word| (syntax.literal)(&Param::Text(word)))
            .join(", ");
        let reply = admin.run(&query.replace("WORDS", &format!("({list})"))).await?;
        let cells = |row: &Value| {
            let cells =
                row.as_object()?.values().map(|cell| cell.as_str().unwrap_or_default().to_lowercase());
            cells.take(5).collect_array()
        };
        let is_unsure =
            ["use", "search_path", "set_config", "attach"].iter().any(|word| words.contains(*word));
        Ok(Self { is_unsure, words: words.clone(), ..Self::from_rows(reply.rows.iter().filter_map(cells)) })
    }

    pub(super) fn from_rows(rows: impl Iterator<Item = [String; 5]>) -> Self {
        let (mut catalog, mut tables) = (Self::default(), BTreeMap::new());
        for [kind, schema, name, column, detail] in rows {
            match kind.as_str() {
                "schema" => drop(catalog.schemas.insert(schema)),
                "privileged" => catalog.needs_privileges = true,
                "harmless" => drop(catalog.harmless.insert((schema, name))),
                "routine" => drop(catalog.routines.insert((schema, name))),
                _ => {
                    let table: &mut Table = tables.entry((schema, name)).or_default();
                    match kind.as_str() {
                        "column" => table.columns.push(column),
                        "numeric" => table.numeric.push(column),
                        "key" => table.keys.entry(detail).or_default().push(column),
                        "partial" => table.partial_keys.push(detail),
                        "generated" => table.generated.push(column),
                        "repeating" => table.repeating.push(column),
                        "reference" => table.references.push((column, detail)),
                        "replaces" => table.replaces = true,
                        _ => table.is_visible |= kind == "visible",
                    }
                }
            }
        }
        catalog.tables =
            tables.into_iter().map(|((schema, name), table)| Table { schema, name, ..table }).collect();
        let sole = |table: &Table| {
            table
                .keys
                .iter()
                .filter(|(name, key)| key.len() == 1 && !table.partial_keys.contains(name))
                .map(|(_, key)| (table.name.clone(), key[0].clone()))
                .collect_vec()
        };
        catalog.keys = catalog.tables.iter().flat_map(sole).unique().take(Marks::BITS as usize - 2).collect();
        catalog
    }

    /// The tables that a name may mean. There are none if the run itself is to make it.
    pub fn find(&self, schema: Option<&str>, name: &str) -> Vec<&Table> {
        let is_meant = |table: &&Table| {
            schema.map_or(table.is_visible || self.is_unsure, |schema| table.schema == schema)
        };
        self.tables.iter().filter(|table| table.name == name).filter(is_meant).collect()
    }

    /// Whether a table of this name that [`Self::find`] does not know can only be a new one.
    pub fn would_know(&self, name: &str) -> bool {
        !self.is_unsure && self.words.contains(name)
    }

    pub fn guard_names_a_schema(&self) -> bool {
        !self.schemas.is_disjoint(&self.words)
    }

    /// The mark of a value in this column of one of the run's rows. It is 0 unless the column is a unique key.
    pub fn key_mark(&self, table: &str, column: &str) -> Marks {
        self.keys.iter().position(|key| key.0 == table && key.1 == column).map_or(0, |index| 4 << index)
    }

    /// Whether only the run's rows can have a value with these marks in this column.
    pub fn confines(&self, tables: &[&Table], column: &str, marks: Marks) -> bool {
        let in_table = |table: &&Table| {
            // MySQL compares text with a number by turning it into one, and most text turns into 0.
            let is_id =
                marks & ID != 0 && (marks & NUMBER != 0 || !table.numeric.iter().any(|name| name == column));
            let mut keys = self.keys.iter().enumerate().filter(|(index, _)| marks & 4 << index != 0);
            is_id
                || keys.any(|(_, (parent, key))| {
                    table.name == *parent && column == key || table.refers(column, parent)
                })
        };
        marks == Marks::MAX || if tables.is_empty() { marks & ID != 0 } else { tables.iter().all(in_table) }
    }
}

impl Table {
    /// Whether this part of a key is worked out from other columns, so that a statement sets it without naming it.
    pub fn derives(&self, column: &str) -> bool {
        column.is_empty() || self.generated.iter().any(|name| name == column)
    }

    /// By a foreign key or, where the column has none, by its name, as `device_id` does to `app_devices`.
    fn refers(&self, column: &str, parent: &str) -> bool {
        if let Some((_, declared)) = self.references.iter().find(|(name, _)| name == column) {
            return declared == parent;
        }
        let stem = column.strip_suffix("id").unwrap_or_default().trim_end_matches('_');
        !stem.is_empty()
            && [parent, parent.trim_end_matches('s')]
                .iter()
                .any(|name| *name == stem || name.ends_with(&format!("_{stem}")))
    }
}
