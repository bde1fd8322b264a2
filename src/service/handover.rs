//! Tells the user's service or program where its database is.

use anyhow::Result;
use percent_encoding::percent_decode_str;
use sqlx::{AssertSqlSafe, Connection, Executor, MySqlConnection, PgConnection};

use crate::database::{Address, Database};
use crate::support::exit::Unreachable;
use crate::support::process::Scratch;

/// The database of one service, or of all copies of one program.
#[derive(Default)]
pub struct Handover {
    /// Empty if there is no database.
    url: String,
    throwaway: Option<Database>,
    /// Holds a SQLite file.
    _folder: Option<Scratch>,
}

impl Handover {
    /// Makes an empty database on a throw-away server. The user's own URL is passed on as it is.
    pub async fn new(address: &Address) -> Result<Self> {
        let Some(database) = address.throwaway else {
            return Ok(Self { url: address.url.clone(), ..Self::default() });
        };
        let name = format!("lostwrite_{:08x}", rand::random::<u32>());
        let create = AssertSqlSafe(format!("CREATE DATABASE {name}"));
        let refused = |error| Unreachable(format!("cannot make an empty database: {error}"));
        let Parts { scheme, authority, query, .. } = Parts::of(&address.url);
        let mut folder = None;
        let url = match database {
            Database::Sqlite => {
                let folder = folder.insert(Scratch::new(&std::env::temp_dir(), "sqlite")?);
                format!("sqlite:///{}", folder.path.join("database.db").display())
            }
            Database::Mysql => {
                let mut server = MySqlConnection::connect(&address.url).await.map_err(refused)?;
                server.execute(create).await.and(server.close().await).map_err(refused)?;
                format!("mysql://{authority}/{name}")
            }
            Database::Postgres => {
                let mut server = PgConnection::connect(&address.url).await.map_err(refused)?;
                server.execute(create).await.and(server.close().await).map_err(refused)?;
                // SQLAlchemy refuses `postgres://`.
                format!("postgresql://{authority}/{name}")
            }
            Database::Mongodb => format!("{scheme}://{authority}/{name}?{query}"),
        };
        Ok(Self { url, throwaway: Some(database), _folder: folder })
    }

    /// For the child's environment.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        if self.url.is_empty() {
            return Vec::new();
        }
        let Parts { scheme, authority, name, .. } = Parts::of(&self.url);
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let first = hosts.split(',').next().unwrap_or_default();
        let with_port = first.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        let (host, port) = with_port.unwrap_or((first, usual_port(scheme)));
        let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let mut variables = vec![
            ("LOSTWRITE_DB_URL", self.url.clone()),
            ("LOSTWRITE_DB_HOST", decoded(host.trim_matches(['[', ']']))),
            ("LOSTWRITE_DB_PORT", port.to_owned()),
            ("LOSTWRITE_DB_USER", decoded(user)),
            ("LOSTWRITE_DB_PASSWORD", decoded(password)),
            ("LOSTWRITE_DB_NAME", decoded(name)),
        ];
        if self.throwaway == Some(Database::Postgres) {
            // Go's lib/pq asks for TLS unless it is told not to, and asyncpg refuses `sslmode` in a URL.
            variables.push(("PGSSLMODE", "disable".to_owned()));
        }
        variables
    }
}

/// `scheme://authority/name?query`. A MongoDB URL may list several hosts, which no general parser takes.
struct Parts<'a> {
    scheme: &'a str,
    authority: &'a str,
    name: &'a str,
    query: &'a str,
}

impl<'a> Parts<'a> {
    fn of(url: &'a str) -> Self {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, name) = rest.split_once('/').unwrap_or((rest, ""));
        Self { scheme, authority, name, query }
    }
}

fn usual_port(scheme: &str) -> &'static str {
    let ports = [("postgres", "5432"), ("mysql", "3306"), ("mariadb", "3306"), ("mongodb", "27017")];
    ports.into_iter().find(|(name, _)| scheme.contains(name)).map_or("", |(_, port)| port)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_also_given_in_parts() {
        for (url, parts) in [
            ("postgres://app:a%40b@db:6432/shop?sslmode=require", ["db", "6432", "app", "a@b", "shop"]),
            ("mysql://root@[::1]/shop", ["::1", "3306", "root", "", "shop"]),
            ("mongodb://a:1,b:2/?replicaSet=one", ["a", "1", "", "", ""]),
        ] {
            let variables = Handover { url: url.to_owned(), ..Handover::default() }.variables();
            let values: Vec<_> = variables.iter().map(|(_, value)| value).collect();
            assert_eq!((values[0].as_str(), &values[1..]), (url, &parts.map(str::to_owned).each_ref()[..]));
        }
    }
}
