//! A TOML value that may be text or a table.

use serde::Deserialize;
use serde::de::{self, MapAccess, Visitor};

/// Reads either form into a `T`. An untagged enum would lose the place and the cause of an error.
pub struct TextOrTable<Table, T> {
    pub expected: &'static str,
    pub from_text: fn(&str) -> Result<T, String>,
    pub from_table: fn(Table) -> T,
}

impl<'de, Table: Deserialize<'de>, T> Visitor<'de> for TextOrTable<Table, T> {
    type Value = T;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        (self.from_text)(text).map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        Table::deserialize(de::value::MapAccessDeserializer::new(map)).map(self.from_table)
    }
}
