//! Takes database URLs apart.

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
