//! Tells the user's service or program where its database is.

use std::io::Write;

use anyhow::Result;
use percent_encoding::percent_decode_str;

use crate::database::{Database, Dialect, UrlParts};
use crate::proxy::Address;
use crate::support::exit::Unreachable;
use crate::support::process::Scratch;
use crate::support::secret::{mask_url, register};

/// The database of one service, or of all copies of one program.
#[derive(Default)]
pub struct Handover {
    /// Empty if there is no database.
    url: String,
    throwaway: Option<Database>,
    /// Holds the file of an embedded database.
    _folder: Option<Scratch>,
}

impl Handover {
    /// Makes an empty database on a throw-away server. The user's own URL is passed on as it is.
    pub async fn new(address: &Address) -> Result<Self> {
        let Some(database) = address.throwaway else {
            return Ok(Self { url: address.url.clone(), ..Self::default() });
        };
        let name = format!("lostwrite_{:08x}", rand::random::<u32>());
        let folder = Scratch::new(&std::env::temp_dir(), "database")?;
        let url = (database.descriptor().make_empty)(UrlParts::of(&address.url), &name, &folder.path).await;
        let url = url.map_err(|error| Unreachable(format!("cannot make an empty database: {error}")))?;
        Ok(Self { url, throwaway: Some(database), _folder: Some(folder) })
    }

    /// For a service that the user starts. The password of a throw-away server is shown, here and nowhere else: the
    /// user has no other way to learn it, and it ends with the run. The user's own stays masked.
    pub fn tell_user(&self) {
        let masked = mask_url(&self.url);
        let url = if self.throwaway.is_some() { &self.url } else { &masked };
        let line = format!("Waiting for your service. Start it with this database URL:\n\n    {url}\n\n");
        std::io::stderr().write_all(line.as_bytes()).ok();
    }

    /// For the child's environment.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        if self.url.is_empty() {
            return Vec::new();
        }
        let UrlParts { authority, name, .. } = UrlParts::of(&self.url);
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let first = hosts.split(',').next().unwrap_or_default();
        let with_port = first.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        let server = Dialect::of_url(&self.url).and_then(Dialect::database).and_then(Database::server);
        let usual_port = server.map(|server| server.default_port.to_string()).unwrap_or_default();
        let (host, port) = with_port.unwrap_or((first, &usual_port));
        register(password);
        let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let mut variables = vec![
            ("LOSTWRITE_DB_URL", self.url.clone()),
            ("LOSTWRITE_DB_HOST", decoded(host.trim_matches(['[', ']']))),
            ("LOSTWRITE_DB_PORT", port.to_owned()),
            ("LOSTWRITE_DB_USER", decoded(user)),
            ("LOSTWRITE_DB_PASSWORD", decoded(password)),
            ("LOSTWRITE_DB_NAME", decoded(name)),
        ];
        let own = self.throwaway.iter().flat_map(|database| database.descriptor().variables);
        variables.extend(own.map(|&(name, value)| (name, value.to_owned())));
        variables
    }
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
