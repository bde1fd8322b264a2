//! The options of a MySQL URL, as Connector/J, Prisma and the drivers for Go, Node, Python and Ruby spell them.

use sqlx::ConnectOptions;
use sqlx::mysql::MySqlConnectOptions;

use crate::client::Failure;
use crate::database::url::read_options;

pub fn parse(url: &str) -> Result<MySqlConnectOptions, Failure> {
    let mut passed = Vec::new();
    let (mut user, mut password, mut zone, mut mode) = (None, None, None, None);
    // Of the options that imply a mode, the strictest wins.
    const MODES: [&str; 3] = ["disabled", "required", "verify_identity"];
    let mut strictness = None;
    let mut url = read_options(url, "sslmode, sslca, sslcert and sslkey", |name, value| {
        let mut pass = |name: &str| passed.push((name.to_owned(), value.to_owned()));
        let mut imply = |level: usize| strictness = strictness.max(Some(level));
        match (name, value.to_lowercase().as_str()) {
            ("user" | "username", _) => user = Some(value.to_owned()),
            ("password", _) => password = Some(value.to_owned()),
            ("socket" | "unixsocket" | "socketpath" | "host", path) if path.starts_with('/') => {
                pass("socket")
            }
            ("sslca" | "sslcert" | "sslkey" | "collation", _) => pass(name),
            ("tlssniservername", _) => pass("tls-sni-servername"),
            ("statementcachecapacity", _) => pass("statement-cache-capacity"),
            ("sslmode", given) => mode = Some(given.to_owned()),
            ("usessl" | "ssl" | "tls", "false" | "0") => imply(0),
            ("usessl" | "requiressl", "true")
            | ("tls", "skip-verify")
            | ("ssl", r#"{"rejectunauthorized":false}"#)
            | ("sslaccept", "accept_invalid_certs") => imply(1),
            ("ssl" | "tls" | "verifyservercertificate", "true" | "1")
            | ("sslaccept", "strict")
            | ("ssl", r#"{"rejectunauthorized":true}"#) => imply(2),
            ("timezone" | "servertimezone" | "loc", "utc" | "z") => zone = Some("+00:00".to_owned()),
            // In a query, an unescaped plus sign reads as a space.
            ("timezone" | "servertimezone", _) => zone = Some(value.replace(' ', "+")),
            // These ask for what is so anyway.
            ("charset" | "encoding" | "characterencoding", "utf8mb4" | "utf-8")
            | ("requiressl" | "verifyservercertificate", "false")
            | ("tls", "preferred")
            | ("autocommit" | "useunicode" | "parsetime" | "allowpublickeyretrieval", "true" | "1")
            | ("multistatements" | "allowmultiqueries", "true" | "1") => {}
            ("charset" | "encoding" | "characterencoding", "utf8" | "utf8mb3") => pass("charset"),
            _ => return false,
        }
        true
    })?;
    let mode = mode.as_deref().or(strictness.map(|level| MODES[level]));
    url.query_pairs_mut().extend_pairs(passed).extend_pairs(mode.map(|mode| ("sslmode", mode)));
    let mut options = MySqlConnectOptions::from_url(&url)?;
    if let Some(user) = user {
        options = options.username(&user);
    }
    if let Some(password) = password {
        options = options.password(&password);
    }
    // Unlike with sqlx's defaults, `||` and the time zone are what they are for other drivers.
    Ok(options.timezone(zone).pipes_as_concat(false).disable_statement_logging())
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_option_is_honoured_or_refused() {
        let parse = |query: &str| super::parse(&format!("mysql2://h/d?{query}"));
        let options = parse("user=app&unix_socket=/run/s&requireSSL=true&useSSL=false&pool=5").unwrap();
        assert_eq!((options.get_username(), options.get_socket().unwrap().to_str()), ("app", Some("/run/s")));
        assert_eq!(format!("{:?}", options.get_ssl_mode()), "Required");
        let strict = parse(r#"serverVersion=8.0&ssl={"rejectUnauthorized":true}"#).unwrap();
        assert_eq!(format!("{:?}", strict.get_ssl_mode()), "VerifyIdentity");
        for query in
            ["autocommit=false", "useAffectedRows=true", "charset=latin1", "host=other", "tls=custom"]
        {
            assert!(parse(query).is_err(), "{query}");
        }
    }
}
