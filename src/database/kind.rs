//! The list of databases.

use serde::{Deserialize, Serialize};

use super::Descriptor;

/// Declares [`Database`] and [`Dialect`] from one list of variants and folders.
macro_rules! databases {
    ($($name:ident in $folder:ident),*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "lowercase")]
        pub enum Database { $($name),* }

        /// The language that a guard's steps are in.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "lowercase")]
        pub enum Dialect { $($name,)* Http }

        impl Database {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub(crate) fn descriptor(self) -> &'static Descriptor {
                match self { $(Self::$name => &super::$folder::DESCRIPTOR),* }
            }
        }

        impl From<Database> for Dialect {
            fn from(database: Database) -> Self {
                match database { $(Database::$name => Self::$name),* }
            }
        }
    };
}

databases!(Sqlite in sqlite, Mysql in mysql, Postgres in postgres, Mongodb in mongodb);

impl Database {
    /// How its server is started and reached. An embedded database has none.
    pub(crate) fn server(self) -> Option<&'static super::ServerKind> {
        self.descriptor().server
    }
}

impl Dialect {
    pub fn all() -> impl Iterator<Item = Self> {
        Database::ALL.iter().copied().map(Self::from).chain([Self::Http])
    }

    /// What a URL leads to, by its scheme.
    pub fn of_url(url: &str) -> Option<Self> {
        let scheme = super::url::bare_scheme(url)?;
        let schemes =
            |dialect: &Self| dialect.database().map_or(&["http", "https"][..], |it| it.descriptor().schemes);
        Self::all().find(|dialect| schemes(dialect).contains(&scheme))
    }

    pub fn database(self) -> Option<Database> {
        Database::ALL.iter().copied().find(|database| Self::from(*database) == self)
    }

    pub fn sql(self) -> Option<&'static super::SqlSyntax> {
        self.database()?.descriptor().sql
    }

    pub(super) fn sql_effects(self, text: &str) -> super::Effects {
        self.sql().map(|sql| super::Effects::of_sql(sql.lexicon, self as u64, text)).unwrap_or_default()
    }

    pub fn is_sql(self) -> bool {
        self.sql().is_some()
    }
}

impl std::fmt::Display for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl std::fmt::Display for Dialect {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
