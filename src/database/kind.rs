//! The databases that lostwrite speaks to.

use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Database {
    Sqlite,
    Mysql,
    Postgres,
    Mongodb,
}

impl Database {
    pub const ALL: [Self; 4] = [Self::Sqlite, Self::Mysql, Self::Postgres, Self::Mongodb];
}

impl std::fmt::Display for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
