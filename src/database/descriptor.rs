//! All that the rest of the program knows about a database. Each database's folder fills in one [`Descriptor`].

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use futures_util::future::BoxFuture;
use nix::sys::signal::Signal;

use super::tokens::Lexicon;
use super::wire::{Framer, Greeting};
use super::{Backend, Opening, Param, StepError, UrlParts};

type Opened = Result<Box<dyn Backend>, StepError>;

pub struct Descriptor {
    /// As its makers spell it.
    pub title: &'static str,
    /// What `--db` may call it.
    pub names: &'static [&'static str],
    /// What its URLs start with.
    pub schemes: &'static [&'static str],
    pub open: fn(Opening<'_>) -> BoxFuture<'_, Opened>,
    /// Makes an empty database for a service, with this name on a throw-away server or else in this folder.
    /// Gives a URL that the common drivers take.
    pub make_empty: for<'a> fn(UrlParts<'a>, &'a str, &'a Path) -> BoxFuture<'a, sqlx::Result<String>>,
    /// What else such a service needs in its environment.
    pub variables: Pairs,
    /// `None` if its steps are commands in JSON.
    pub sql: Option<&'static SqlSyntax>,
    pub shell: Shell,
    /// `None` if it is embedded.
    pub server: Option<&'static ServerKind>,
}

pub struct SqlSyntax {
    /// Whether placeholders are `$1`, `$2` and so on, and not `?`.
    pub numbers_placeholders: bool,
    /// Whether a setting of the server changes what `||` or a backslash means, and its version what a comment does.
    pub has_modes: bool,
    pub lexicon: &'static Lexicon,
    /// A literal of the type that the value is bound with.
    pub literal: fn(&Param) -> String,
    /// Followed by a level, this sets a connection's isolation.
    pub set_isolation: Option<&'static str>,
    pub quirks: Quirks,
}

/// What is unusual about a database's statements, for labelling those that a service sends.
pub struct Quirks {
    /// Whether `DO` works out expressions, as a SELECT does, and runs no block of code.
    pub do_is_a_query: bool,
    /// Whether a write locks what it reads, unless a subquery reads it.
    pub writes_lock_their_reads: bool,
    /// Given a statement's first keyword and all of them: whether it relies on state that a BEGIN or COMMIT resets.
    pub forbids_added_commits: fn(&str, &[String]) -> bool,
}

impl Quirks {
    pub const NONE: Self =
        Self { do_is_a_query: false, writes_lock_their_reads: false, forbids_added_commits: |_, _| false };
}

/// How to run a script in the database's own shell. `NAME` stands for a fresh schema or database.
pub struct Shell {
    pub extension: &'static str,
    pub comment: &'static str,
    pub batch: &'static str,
    pub interactive: &'static str,
    /// Gives each connection the settings that ours have.
    pub configure: Option<&'static str>,
    pub create: Option<&'static str>,
    /// For each connection.
    pub enter: Option<&'static str>,
    pub drop: Option<&'static str>,
}

pub type Pairs = &'static [(&'static str, &'static str)];

/// How a database's server is installed, started and reached.
pub struct ServerKind {
    pub default_port: u16,
    /// Whether a URL may list several hosts, so that only the driver can parse it.
    pub has_host_lists: bool,
    /// The URL option that, set to `true`, keeps a driver from finding its way round a proxy.
    pub direct_option: Option<&'static str>,
    /// Whether drivers use TLS where it is on offer, although the URL does not ask for it.
    pub negotiates_tls: bool,
    /// Reads one connection's traffic.
    pub framer: fn(&Greeting) -> Box<dyn Framer>,
    /// Names that `--server` takes although they are the client's, and so go in the URL.
    pub client_settings: &'static [&'static str],
    /// Whether, with these client settings, a read may miss a write that was acknowledged a moment ago.
    pub reads_may_lag: fn(&BTreeMap<String, String>) -> bool,
    pub has_replica_sets: bool,
    /// What a report may name as the cause of a failure.
    pub unsafe_settings: &'static [UnsafeSetting],
    /// The set-up under which a crash, or if `true` a failover too, undoes nothing that anyone has seen.
    pub crash_safe: fn(bool) -> CrashSafe,

    /// The server's package on conda-forge.
    pub package: &'static str,
    /// The package with the client programs, if they do not come with the server.
    pub client_package: Option<&'static str>,
    pub default_version: &'static str,
    pub program: &'static str,
    /// A word in the `--version` of another product whose program has the same name.
    pub namesake: Option<&'static str>,
    pub refuses_root: bool,
    /// The quickest way to end the server that strands nothing outside its folder.
    pub stop_signal: Signal,

    /// What [`PASSWORD_FILE`] must hold for the superuser to get this password.
    pub password_file: fn(&str) -> String,
    /// The command that fills `data` in the server's folder, if one is needed.
    pub initialise: fn(&Launch, &Path) -> Option<Command>,
    /// Whether what that command makes is the same for every launch, so that a copy will do.
    pub has_reusable_data: bool,
    /// The command that runs the server in this folder and on this port.
    pub serve: fn(&Launch, &Path, u16) -> Command,
    /// The superuser's URL, given the port.
    pub url: fn(&Launch, u16) -> String,
    /// Succeeds if the process with this id, and not a stranger that took its port, accepts queries.
    pub probe: fn(&Launch, u16, u32) -> BoxFuture<'_, anyhow::Result<()>>,
}

/// A setting under which an acknowledged write may vanish, or be missed.
pub struct UnsafeSetting {
    pub name: &'static str,
    pub values: &'static [&'static str],
    pub risk: Risk,
    pub safe_value: &'static str,
}

/// What it takes for an unsafe setting to do harm.
pub enum Risk {
    Crash,
    Failover,
    Lag,
}

#[derive(Default)]
pub struct CrashSafe {
    pub settings: Pairs,
    pub client_settings: Pairs,
    pub members: usize,
}

/// The file, in a server's folder, that gives its superuser a password.
pub const PASSWORD_FILE: &str = "password";

/// What one throw-away server is started with.
#[derive(Clone)]
pub struct Launch {
    pub program: PathBuf,
    /// A SQL superuser can read files and run programs, so other local users must not be one.
    pub password: String,
    pub connections: usize,
    pub settings: BTreeMap<String, String>,
    pub is_in_replica_set: bool,
}

impl Launch {
    /// The options that trade durability for speed apply only if the user has given no settings.
    pub fn if_untuned<'a>(&self, fast: &'a [&'a str]) -> &'a [&'a str] {
        if self.settings.is_empty() { fast } else { &[] }
    }

    /// The port and the settings as command-line options. `special` spells those that are not `--NAME=VALUE`.
    pub fn options(&self, port: u16, special: fn(&str, &str) -> Option<String>) -> Vec<String> {
        let option = |(name, value): (&String, &String)| match special(name, value) {
            Some(option) => option,
            None if value.is_empty() => format!("--{name}"),
            None => format!("--{name}={value}"),
        };
        [format!("--port={port}")].into_iter().chain(self.settings.iter().map(option)).collect()
    }
}
