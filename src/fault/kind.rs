//! The kinds of fault, and how the command line and suites name them.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use crate::client::Span;
use crate::support::source::{TextOrTable, hint_or_list};

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// Hits single writes, at random.
    Request(RequestFault),
    /// Hits every client for a while, and is then healed.
    Outage(Outage),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestFault {
    Delay,
    Duplicate,
    DropReply,
    Cut,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outage {
    Latency,
    Reset,
    BlackHole,
    Kill,
    Pause,
    Partition,
    Lag,
    Commands(Commands),
}

/// A fault in the user's own stack.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Commands {
    /// What reports call it.
    pub name: Option<String>,
    /// A shell command that causes the fault, and ends.
    #[serde(rename = "break")]
    pub cause: String,
    /// A shell command that undoes it. It also runs after an error, Ctrl-C or SIGKILL.
    pub heal: String,
    /// A shell command that succeeds while the fault is in force. Without one, clients must notice the fault.
    pub confirm: Option<String>,
    /// The mean wait before each outage.
    pub every: Option<Span>,
    /// The mean length of an outage.
    #[serde(rename = "for")]
    pub hold: Option<Span>,
    /// How many outages there are in one round.
    pub times: Option<std::num::NonZeroU32>,
    /// Where the commands run.
    #[serde(skip)]
    pub folder: PathBuf,
}

/// Each built-in fault's name, kind and description.
pub const BUILT_IN: [(&str, Kind, &str); 11] = [
    ("delay", Kind::Request(RequestFault::Delay), "A write waits before each of its steps"),
    ("duplicate", Kind::Request(RequestFault::Duplicate), "A write is delivered twice"),
    ("drop-reply", Kind::Request(RequestFault::DropReply), "A write is carried out, and its reply is lost"),
    ("cut", Kind::Request(RequestFault::Cut), "A write's connection is cut between its steps"),
    ("latency", Kind::Outage(Outage::Latency), "The network is slow in both directions"),
    ("reset", Kind::Outage(Outage::Reset), "Connections are reset as the server answers"),
    (
        "black-hole",
        Kind::Outage(Outage::BlackHole),
        "Nothing passes; clients give up, and their writes land late",
    ),
    ("kill", Kind::Outage(Outage::Kill), "The server, or the primary, gets SIGKILL and is restarted"),
    ("pause", Kind::Outage(Outage::Pause), "The server, or the primary, gets SIGSTOP and is resumed"),
    ("partition", Kind::Outage(Outage::Partition), "A MongoDB primary is cut off until another takes over"),
    ("lag", Kind::Outage(Outage::Lag), "MongoDB secondaries fall behind their primary"),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// As the user wrote it, options included.
    pub name: String,
    pub kind: Kind,
    /// The share of attempts that a request fault hits.
    pub rate: f64,
    /// How much slower things get.
    pub by: Duration,
    /// The mean wait before each outage.
    pub every: Duration,
    /// The mean length of an outage.
    pub hold: Duration,
    /// How many outages there are in one round.
    pub times: u32,
}

impl Fault {
    fn new(name: &str, kind: Kind) -> Self {
        let by = Duration::from_millis(if kind == Kind::Outage(Outage::Lag) { 150 } else { 20 });
        let hold = Duration::from_millis(if kind == Kind::Outage(Outage::Kill) { 100 } else { 500 });
        Self { name: name.to_owned(), kind, rate: 0.1, by, every: Duration::from_millis(700), hold, times: 3 }
    }

    pub fn outage(&self) -> Option<&Outage> {
        match &self.kind {
            Kind::Outage(outage) => Some(outage),
            Kind::Request(_) => None,
        }
    }

    /// Makes its commands, if it has any, run in this folder.
    pub fn run_in(mut self, folder: &Path) -> Self {
        if let Kind::Outage(Outage::Commands(commands)) = &mut self.kind {
            folder.clone_into(&mut commands.folder);
        }
        self
    }

    fn options(&self) -> &'static [&'static str] {
        match self.kind {
            Kind::Request(RequestFault::Delay) => &["rate", "by"],
            Kind::Request(_) => &["rate"],
            Kind::Outage(Outage::Latency | Outage::Lag) => &["every", "for", "times", "by"],
            Kind::Outage(_) => &["every", "for", "times"],
        }
    }

    fn set(&mut self, option: &str) -> Result<(), String> {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        let (name, value) = (name.trim(), value.trim());
        if !self.options().contains(&name) {
            return Err(format!("it has no option `{name}`, only {}", self.options().join(", ")));
        }
        let span = || value.parse::<Span>().map(|span| span.0);
        match name {
            "rate" => {
                let rate = value.parse().ok().filter(|rate| *rate > 0.0 && *rate <= 1.0);
                self.rate = rate.ok_or("`rate` is a share above 0 and up to 1, such as 0.25")?;
            }
            "times" => {
                self.times = value.parse().ok().filter(|&n| n > 0).ok_or("`times` is a count from 1")?
            }
            "by" if span()?.is_zero() => return Err("`by` must be more than 0".to_owned()),
            "by" => self.by = span()?,
            "every" => self.every = span()?,
            _ => self.hold = span()?,
        }
        Ok(())
    }
}

/// Reads `KIND` or `KIND:OPTION=VALUE,...`.
impl FromStr for Fault {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, options) = text.split_once(':').unwrap_or((text, ""));
        let Some((_, kind, _)) = BUILT_IN.into_iter().find(|(known, ..)| *known == name) else {
            let names = BUILT_IN.into_iter().map(|(name, ..)| name);
            return Err(format!("`{name}` is not a fault{}", hint_or_list(name, names, "they are")));
        };
        let mut fault = Self::new(text, kind);
        for option in options.split_terminator(',') {
            fault.set(option).map_err(|cause| format!("in the fault `{text}`: {cause}"))?;
        }
        Ok(fault)
    }
}

impl From<Commands> for Fault {
    fn from(commands: Commands) -> Self {
        let name = commands.name.as_deref().unwrap_or("break-heal");
        let usual = Self::new(name, Kind::Outage(Outage::Commands(commands.clone())));
        Self {
            every: commands.every.map_or(usual.every, |span| span.0),
            hold: commands.hold.map_or(Duration::from_secs(1), |span| span.0),
            times: commands.times.map_or(usual.times, u32::from),
            ..usual
        }
    }
}

impl<'de> Deserialize<'de> for Fault {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrTable::<Commands, _> {
            expected: "a fault's name, or a table with `break` and `heal`",
            from_text: Self::from_str,
            from_table: Self::from,
        })
    }
}

impl JsonSchema for Fault {
    fn schema_name() -> Cow<'static, str> {
        "Fault".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let names = BUILT_IN.into_iter().map(|(name, ..)| name).collect_vec();
        let with_options = format!("^({}):", names.join("|"));
        json_schema!({"anyOf": [
            {"enum": names},
            {"type": "string", "pattern": with_options},
            generator.subschema_for::<Commands>(),
        ]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_follow_the_name() {
        let fault: Fault = "latency:by=5ms,every=2s, for=1s,times=7".parse().unwrap();
        assert_eq!(fault.kind, Kind::Outage(Outage::Latency));
        assert_eq!(
            (fault.by.as_millis(), fault.every.as_secs(), fault.hold.as_secs(), fault.times),
            (5, 2, 1, 7)
        );
    }

    #[test]
    fn a_slip_is_named() {
        for (text, complaint) in [
            ("drop-replies", "did you mean `drop-reply`?"),
            ("zzz", "they are delay, duplicate"),
            ("kill:rate=0.5", "no option `rate`, only every, for, times"),
            ("cut:rate=20", "`rate` is a share"),
            ("cut:rate=NaN", "`rate` is a share"),
            ("kill:times=0", "count from 1"),
            ("pause:for", "not a time"),
            ("latency:by=0s", "more than 0"),
        ] {
            let error = text.parse::<Fault>().unwrap_err();
            assert!(error.contains(complaint), "{text}: {error}");
        }
    }
}
