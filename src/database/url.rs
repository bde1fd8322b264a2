//! Reads database URLs as other tools spell them. Each option is honoured or refused.

use itertools::Itertools;
use url::Url;

use crate::client::Failure;

/// `scheme://authority/name?query`. A MongoDB URL may list several hosts, which no general parser takes.
pub struct UrlParts<'a> {
    pub authority: &'a str,
    pub name: &'a str,
    pub query: &'a str,
}

impl<'a> UrlParts<'a> {
    pub fn of(url: &'a str) -> Self {
        let (_, rest) = url.split_once("://").unwrap_or_default();
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, name) = rest.split_once('/').unwrap_or((rest, ""));
        Self { authority, name, query }
    }
}

/// The scheme without the `jdbc:` before it or the `+driver` after it.
pub fn bare_scheme(url: &str) -> Option<&str> {
    url.strip_prefix("jdbc:").unwrap_or(url).split_once(':')?.0.split('+').next()
}

/// Parses a URL with one host or, as is usual beside a socket's path, with none.
pub fn parse_url(url: &str) -> Result<Url, url::ParseError> {
    let url = url.strip_prefix("jdbc:").unwrap_or(url);
    let Some((scheme, rest)) = url.split_once("://") else { return url.parse() };
    let authority = UrlParts::of(url).authority;
    let host = if authority.ends_with('@') { "localhost" } else { "" };
    let scheme = bare_scheme(url).unwrap_or(scheme);
    format!("{scheme}://{authority}{host}{}", &rest[authority.len()..]).parse()
}

/// Options that tune an application's pool of connections, its own waiting or how it prepares and batches, in the spelling of [`plain_name`].
/// lostwrite has no pool, and its `timeout` setting takes the place of the waits.
const POOL_OPTIONS: &str = "pool connectionlimit pooltimeout poolsize minpoolsize maxpoolsize poolmaxconns poolminconns \
    poolmaxconnlifetime poolmaxconnidletime connmaxage maxidletimems maxconnecting waitqueuetimeoutms waitqueuemultiple \
    reconnect autoreconnect timeout connecttimeout logintimeout sockettimeout sockettimeoutms readtimeout writetimeout \
    tcpkeepalive keepalives keepalivesidle keepalivesinterval keepalivescount serverversion preparethreshold cacheprepstmts \
    prepstmtcachesize prepstmtcachesqllimit useserverprepstmts rewritebatchedstatements rewritebatchedinserts";

/// An option's name in lower case, without `-` and `_`.
pub(super) fn plain_name(name: &str) -> String {
    name.to_lowercase().replace(['-', '_'], "")
}

pub(super) fn is_pool_option(name: &str) -> bool {
    POOL_OPTIONS.split(' ').contains(&plain_name(name).as_str())
}

/// Hands each option to `apply` by its [`plain_name`], and refuses those for which that gives `false`.
/// Returns the URL without options.
pub(super) fn read_options(
    url: &str,
    tls_hint: &str,
    mut apply: impl FnMut(&str, &str) -> bool,
) -> Result<Url, Failure> {
    let mut url = parse_url(url)?;
    for (name, value) in url.query_pairs().filter(|(name, _)| !is_pool_option(name)) {
        let known = if name.contains('[') { name.to_string() } else { plain_name(&name) };
        if !apply(&known, &value) {
            let is_about_tls = ["ssl", "tls", "cert", "binding"].iter().any(|word| known.contains(word));
            let hint = if is_about_tls { format!("; TLS is set with {tls_hint}") } else { String::new() };
            // The value may be a secret.
            return Err(Failure::Rejected(format!(
                "lostwrite cannot honour the URL's option `{name}` as it is given{hint}"
            )));
        }
    }
    url.set_query(None);
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::Dialect;

    #[test]
    fn urls_from_other_tools_lead_to_their_database() {
        for (url, dialect, parsed) in [
            ("postgresql+psycopg_async://a@h/d", Dialect::Postgres, "postgresql://a@h/d"),
            ("jdbc:postgresql://h:1/d?user=a", Dialect::Postgres, "postgresql://h:1/d?user=a"),
            ("postgres://a:b@/d?host=/run/pg", Dialect::Postgres, "postgres://a:b@localhost/d?host=/run/pg"),
            ("mysql2://h/d", Dialect::Mysql, "mysql2://h/d"),
            ("jdbc:mariadb://h/d", Dialect::Mysql, "mariadb://h/d"),
        ] {
            assert_eq!((Dialect::of_url(url), parse_url(url).unwrap().as_str()), (Some(dialect), parsed));
        }
        assert_eq!(Dialect::of_url("redis://h"), None);
    }
}
