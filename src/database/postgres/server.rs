//! A throw-away PostgreSQL server.

use std::process::Command;

use nix::sys::signal::Signal;
use sqlx::{Connection, PgConnection};

use crate::database::{CrashSafe, PASSWORD_FILE, Risk, ServerKind, UnsafeSetting};

const ALWAYS: &[&str] = &[
    "--listen_addresses=127.0.0.1",
    "--unix_socket_directories=",
    "--shared_buffers=32MB",
    // Keeps shared memory in the data folder, where a crash cannot strand it.
    "--dynamic_shared_memory_type=mmap",
    "--log_min_error_statement=panic",
];
const FAST: &[&str] = &["--fsync=off", "--full_page_writes=off", "--jit=off"];

pub static SERVER: ServerKind = ServerKind {
    default_port: 5432,
    has_host_lists: false,
    direct_option: None,
    negotiates_tls: true,
    framer: super::wire::framer,
    client_settings: &[],
    unsafe_settings: &[UnsafeSetting {
        name: "synchronous_commit",
        values: &["off", "false", "no", "0"],
        risk: Risk::Crash,
        safe_value: "on",
    }],
    reads_may_lag: |_| false,
    has_replica_sets: false,
    crash_safe: |_| CrashSafe { settings: &[("synchronous_commit", "on")], ..CrashSafe::default() },
    package: "postgresql",
    client_package: None,
    default_version: "18",
    program: "postgres",
    namesake: None,
    refuses_root: true,
    stop_signal: Signal::SIGQUIT,
    password_file: str::to_owned,
    initialise: |launch, _| {
        let mut command = Command::new(launch.program.with_file_name("initdb"));
        command.args(["--pgdata=data", "--username=postgres", "--auth=md5", "--pwfile", PASSWORD_FILE]);
        command.args(["--encoding=UTF8", "--no-locale", "--no-sync"]);
        Some(command)
    },
    has_reusable_data: false,
    serve: |launch, _, port| {
        let mut command = Command::new(&launch.program);
        command.args(["-D", "data"]).args(ALWAYS).args(launch.if_untuned(FAST));
        command.arg(format!("--max_connections={}", launch.connections));
        command.args(launch.options(port, |_, _| None));
        command
    },
    url: |launch, port| {
        // A connection cannot see a zone that was set on the command line.
        let zone = launch.settings.iter().find(|(name, _)| name.eq_ignore_ascii_case("timezone"));
        let zone = zone
            .map(|(_, zone)| format!("&options=--timezone%3D{}", zone.replace('+', "%2B")))
            .unwrap_or_default();
        format!("postgres://postgres:{}@127.0.0.1:{port}/postgres?sslmode=disable{zone}", launch.password)
    },
    probe: |launch, port, _| {
        Box::pin(async move { Ok(PgConnection::connect(&(SERVER.url)(launch, port)).await?.close().await?) })
    },
};
