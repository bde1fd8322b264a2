//! What a cell's faults and server settings ask of its target.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde_json::Value;

use super::{Fault, Outage};
use crate::client::Params;
use crate::database::{CrashSafe, Database, Dialect, Pairs, ServerKind};
use crate::proxy::Proxy;

/// Where a cell runs, as far as faults care.
#[derive(Clone, Copy)]
pub enum TargetKind<'a> {
    Embedded(Database),
    /// A server that lostwrite starts.
    Started(Database),
    Url(&'a str),
    /// An HTTP service at its guard's own address.
    Service,
    /// A program that finds its own storage.
    Program,
}

impl TargetKind<'_> {
    fn server(self) -> Option<&'static ServerKind> {
        match self {
            Self::Started(database) => database.server(),
            Self::Url(url) => Dialect::of_url(url)?.database()?.server(),
            Self::Embedded(_) | Self::Service | Self::Program => None,
        }
    }

    fn has_replica_sets(self) -> bool {
        self.server().is_some_and(|kind| kind.has_replica_sets)
    }
}

/// How the target is to be started and reached. Cells with equal set-ups share a server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Setup {
    pub settings: BTreeMap<String, String>,
    pub members: usize,
    pub url_options: BTreeMap<String, String>,
    pub is_proxied: bool,
    /// Whether a read may rightly miss a write that was acknowledged a moment ago.
    pub reads_may_lag: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Conditions {
    pub faults: Vec<Fault>,
    pub setup: Setup,
}

impl Conditions {
    /// An error says why these faults or settings cannot apply here.
    pub fn fit(faults: &[Fault], settings: &Params, target_kind: TargetKind<'_>) -> Result<Self> {
        let outages = || faults.iter().filter_map(Fault::outage);
        let needs_set = outages().any(|outage| matches!(outage, Outage::Partition | Outage::Lag));
        let mut setup = Setup::default();
        if settings.is_empty() && (needs_set || outages().any(|outage| *outage == Outage::Kill)) {
            setup = Setup::safe(target_kind, needs_set);
        } else if needs_set {
            setup.members = 3;
        }
        for (name, value) in settings {
            setup
                .set(name, value, target_kind)
                .with_context(|| format!("the server setting {name} cannot apply"))?;
        }
        setup.reads_may_lag =
            target_kind.server().is_some_and(|kind| (kind.reads_may_lag)(&setup.url_options));
        // The members of a replica set have their own proxies.
        setup.is_proxied = setup.members == 0 && outages().any(is_on_the_wire);
        if let Some(name) = faults.iter().map(|fault| &fault.name).duplicates().next() {
            bail!("two faults are both called {name}");
        }
        for fault in faults {
            let fits = fault.outage().map_or(Ok(()), |outage| check(outage, target_kind, setup.members));
            fits.with_context(|| format!("the fault {} cannot apply", fault.name))?;
        }
        Ok(Self { faults: faults.to_vec(), setup })
    }

    /// A counterexample holds a schedule of steps, with no faults and no lag.
    pub fn can_be_replayed(&self) -> bool {
        self.faults.is_empty() && !self.setup.reads_may_lag
    }

    pub fn has_outages(&self) -> bool {
        self.faults.iter().any(|fault| fault.outage().is_some())
    }
}

impl Setup {
    /// The settings under which a crash or a failover undoes nothing that anyone has seen.
    fn safe(target_kind: TargetKind<'_>, needs_set: bool) -> Self {
        let (TargetKind::Started(_), Some(kind)) = (target_kind, target_kind.server()) else {
            return Self::default();
        };
        let map = |pairs: Pairs| pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let CrashSafe { settings, client_settings, members } = (kind.crash_safe)(needs_set);
        Self { settings: map(settings), members, url_options: map(client_settings), ..Self::default() }
    }

    fn set(&mut self, name: &str, value: &Value, target_kind: TargetKind<'_>) -> Result<()> {
        let text = match value {
            Value::String(text) => text.clone(),
            Value::Bool(_) | Value::Number(_) => value.to_string(),
            _ => bail!("its value must be text, a number, true or false"),
        };
        if target_kind.server().is_some_and(|kind| kind.client_settings.contains(&name)) {
            self.url_options.insert(name.to_owned(), text);
            return Ok(());
        }
        ensure!(matches!(target_kind, TargetKind::Started(_)), "it is for a server that lostwrite starts");
        if name == "members" {
            ensure!(target_kind.has_replica_sets(), "only mongodb has replica sets");
            self.members =
                text.parse().ok().filter(|count| *count <= 7).context("it is a count from 0 to 7")?;
        } else {
            self.settings.insert(name.to_owned(), text);
        }
        Ok(())
    }

    /// The URL with this set-up's options, in place of any that it had of the same names.
    pub fn complete(&self, url: &str) -> String {
        if self.url_options.is_empty() {
            return url.to_owned();
        }
        // A MongoDB URL may list several hosts, which no general parser takes.
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let is_replaced = |pair: &str| {
            let old = pair.split('=').next().unwrap_or_default();
            self.url_options.keys().any(|name| old.eq_ignore_ascii_case(name))
        };
        let kept = query.split_terminator('&').filter(|pair| !is_replaced(pair)).join("&");
        let query =
            url::form_urlencoded::Serializer::for_suffix(kept, 0).extend_pairs(&self.url_options).finish();
        format!("{base}{}?{query}", if base.matches('/').count() < 3 { "/" } else { "" })
    }

    /// Every setting in force, for the summary.
    pub fn shown(&self) -> Params {
        let members = (self.members > 0).then(|| ("members".to_owned(), self.members.into()));
        let settings = self.settings.iter().chain(&self.url_options);
        settings.map(|(name, value)| (name.clone(), value.as_str().into())).chain(members).collect()
    }
}

fn is_on_the_wire(outage: &Outage) -> bool {
    matches!(outage, Outage::Latency | Outage::Reset | Outage::BlackHole)
}

fn check(outage: &Outage, target_kind: TargetKind<'_>, members: usize) -> Result<()> {
    let has_failover = target_kind.has_replica_sets() && members >= 3;
    match (outage, target_kind) {
        (Outage::Commands(_), _) => Ok(()),
        (Outage::Partition | Outage::Lag, TargetKind::Started(_)) if has_failover => Ok(()),
        (Outage::Partition | Outage::Lag, _) => {
            bail!("it needs a replica set of three or more members that lostwrite starts (--db mongodb)")
        }
        (_, TargetKind::Started(_)) => Ok(()),
        (_, TargetKind::Embedded(database)) => {
            bail!("{} is embedded, with no server and no network", database.descriptor().title)
        }
        (Outage::Kill | Outage::Pause, _) => {
            bail!(
                "lostwrite signals only database servers that it started; for your own, give --break and --heal"
            )
        }
        (_, TargetKind::Url(url)) => Proxy::check(url),
        (_, TargetKind::Service) => Ok(()),
        (_, TargetKind::Program) => bail!("the proxy needs a --db to stand before"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fit(fault: &str, settings: Value, target_kind: TargetKind<'_>) -> Result<Setup> {
        let settings = serde_json::from_value(settings).unwrap();
        Conditions::fit(&[fault.parse().unwrap()], &settings, target_kind).map(|conditions| conditions.setup)
    }

    #[test]
    fn a_crash_gets_safe_settings_unless_some_are_given() {
        let mongodb = TargetKind::Started(Database::Mongodb);
        let safe = fit("kill", json!({}), mongodb).unwrap();
        assert_eq!(safe.members, 1);
        assert_eq!(
            safe.complete("mongodb://a/"),
            "mongodb://a/?journal=true&readConcernLevel=majority&w=majority"
        );
        let given = fit("partition", json!({"w": 1}), mongodb).unwrap();
        assert_eq!((given.members, given.url_options.len()), (3, 1));
        assert_eq!(fit("pause", json!({}), mongodb).unwrap(), Setup::default());
    }

    #[test]
    fn url_options_replace_those_of_the_same_name() {
        let setup = fit("cut", json!({"w": 1}), TargetKind::Url("mongodb://a,b")).unwrap();
        assert_eq!(setup.complete("mongodb://a,b"), "mongodb://a,b/?w=1");
        assert_eq!(setup.complete("mongodb://a,b/db?W=3&tls=true"), "mongodb://a,b/db?tls=true&w=1");
    }

    #[test]
    fn what_cannot_apply_is_refused() {
        let (postgres, mongodb) =
            (TargetKind::Url("postgres://127.0.0.1/db"), TargetKind::Started(Database::Mongodb));
        for (fault, settings, target_kind, complaint) in [
            ("kill", json!({}), postgres, "signals only"),
            ("reset", json!({}), TargetKind::Embedded(Database::Sqlite), "embedded"),
            ("reset", json!({}), TargetKind::Url("mongodb://a,b/"), "one TCP host"),
            ("latency", json!({}), TargetKind::Program, "needs a --db"),
            ("partition", json!({"members": 2}), mongodb, "three or more"),
            ("lag", json!({}), TargetKind::Started(Database::Mysql), "replica set"),
            ("cut", json!({"fsync": "off"}), postgres, "that lostwrite starts"),
        ] {
            let error = format!("{:#}", fit(fault, settings, target_kind).unwrap_err());
            assert!(error.contains(complaint), "{fault}: {error}");
        }
    }
}
