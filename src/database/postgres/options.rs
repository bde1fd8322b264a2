//! The options of a PostgreSQL URL, as libpq, JDBC, Prisma and node-postgres spell them.

use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;

use crate::client::Failure;
use crate::database::url::read_options;

pub struct Options {
    pub connect: PgConnectOptions,
    /// Settings for each connection.
    pub settings: Vec<(&'static str, String)>,
    /// A condition that the server must meet, and the option's value that asks for it.
    pub requirement: Option<(&'static str, String)>,
}

impl Options {
    pub fn parse(url: &str) -> Result<Self, Failure> {
        let (mut passed, mut settings, mut requirement) = (Vec::<(String, String)>::new(), Vec::new(), None);
        let (mut mode, mut implied_mode) = (None, None);
        let mut url = read_options(url, "sslmode, sslrootcert, sslcert and sslkey", |name, value| {
            let mut pass = |name: &str| passed.push((name.to_owned(), value.to_owned()));
            let mut require = |condition| requirement = Some((condition, value.to_owned()));
            match (name, value.to_lowercase().as_str()) {
                ("host" | "hostaddr" | "port", list) if list.contains(',') => return false,
                ("host" | "hostaddr" | "port" | "dbname" | "user" | "password", _) => pass(name),
                ("options" | "sslcert" | "sslkey", _) => pass(name),
                _ if name.starts_with("options[") => pass(name),
                ("username", _) => pass("user"),
                ("applicationname" | "fallbackapplicationname", _) => pass("application_name"),
                ("statementcachecapacity" | "statementcachesize", _) => pass("statement-cache-capacity"),
                ("sslrootcert", "system") | ("ssl", "true" | "1") => implied_mode = Some("verify-full"),
                ("sslrootcert" | "sslca", _) => pass("sslrootcert"),
                ("ssl", "false" | "0") => implied_mode = Some("disable"),
                ("sslmode", "no-verify") => mode = Some("require".to_owned()),
                ("sslmode" | "ssl", given) => mode = Some(given.to_owned()),
                ("schema" | "currentschema" | "searchpath", _) => {
                    settings.push(("search_path", value.to_owned()))
                }
                ("timezone", _) => settings.push(("TimeZone", value.to_owned())),
                ("statementtimeout", _) => settings.push(("statement_timeout", value.to_owned())),
                ("locktimeout", _) => settings.push(("lock_timeout", value.to_owned())),
                ("targetsessionattrs" | "targetservertype", "primary" | "master") => {
                    require("NOT pg_is_in_recovery()")
                }
                ("targetsessionattrs" | "targetservertype", "standby" | "secondary") => {
                    require("pg_is_in_recovery()")
                }
                ("targetsessionattrs", "read-write") => {
                    require("NOT current_setting('transaction_read_only')::bool")
                }
                ("targetsessionattrs", "read-only") => {
                    require("current_setting('transaction_read_only')::bool")
                }
                // These ask for what is so anyway. A pooler is found by trying it.
                ("targetsessionattrs" | "targetservertype", "any" | "prefer-standby")
                | ("channelbinding" | "gssencmode", "disable" | "prefer")
                | ("clientencoding" | "encoding" | "charset", "utf8" | "utf-8" | "unicode")
                | ("pgbouncer", _) => {}
                _ => return false,
            }
            true
        })?;
        let mut mode = mode.as_deref().or(implied_mode);
        // As in libpq, an authority that is given is used.
        if mode == Some("require") && passed.iter().any(|(name, _)| name == "sslrootcert") {
            mode = Some("verify-ca");
        }
        url.query_pairs_mut().extend_pairs(passed).extend_pairs(mode.map(|mode| ("sslmode", mode)));
        let connect = PgConnectOptions::from_url(&url)?.disable_statement_logging();
        // sqlx sends a time zone of its own, which would win over this one.
        let given = connect.get_options().unwrap_or_default().split_whitespace();
        for (name, value) in given.filter_map(|option| option.split_once('=')) {
            if name.trim_start_matches("-c").trim_start_matches('-').eq_ignore_ascii_case("timezone") {
                settings.push(("TimeZone", value.to_owned()));
            }
        }
        Ok(Self { connect, settings, requirement })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_option_is_honoured_or_refused() {
        let parse = |query: &str| Options::parse(&format!("jdbc:postgresql://h/d?{query}"));
        let options = parse(
            "user=app&ApplicationName=x&currentSchema=test&options=-c%20TimeZone%3DCET&connection_limit=3",
        )
        .unwrap();
        assert_eq!(
            (options.connect.get_username(), options.connect.get_application_name()),
            ("app", Some("x"))
        );
        assert_eq!(options.settings, [("search_path", "test".to_owned()), ("TimeZone", "CET".to_owned())]);
        assert!(parse("serverVersion=16&charset=utf8&prepareThreshold=0").is_ok());
        for (query, mode) in [
            ("ssl=true", "VerifyFull"),
            ("sslmode=require&ssl=true", "Require"),
            ("sslmode=require&sslrootcert=a", "VerifyCa"),
        ] {
            assert_eq!(format!("{:?}", parse(query).unwrap().connect.get_ssl_mode()), mode);
        }
        for query in [
            "channel_binding=require",
            "sslcrl=a",
            "host=a,b",
            "client_encoding=latin1",
            "service=x",
            "sslmode=yes",
        ] {
            assert!(parse(query).is_err(), "{query}");
        }
    }
}
