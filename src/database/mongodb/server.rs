//! A throw-away MongoDB server.

use std::process::Command;

use bson::doc;
use nix::sys::signal::Signal;

use super::members::{REPLICA_SET, admin};
use crate::database::{CrashSafe, Risk, ServerKind, UnsafeSetting};
use crate::support::process::same_group;

const ALWAYS: &[&str] = &[
    "--bind_ip=127.0.0.1",
    "--nounixsocket",
    "--quiet",
    "--wiredTigerCacheSizeGB=0.25",
    "--setParameter=diagnosticDataCollectionEnabled=false",
];

pub static SERVER: ServerKind = ServerKind {
    default_port: 27017,
    has_host_lists: true,
    direct_option: Some("directConnection"),
    negotiates_tls: false,
    framer: super::wire::framer,
    client_settings: &["w", "journal", "wtimeoutMS", "readConcernLevel", "readPreference"],
    unsafe_settings: &[
        UnsafeSetting { name: "journal", values: &["false"], risk: Risk::Crash, safe_value: "true" },
        UnsafeSetting { name: "w", values: &["0", "1"], risk: Risk::Failover, safe_value: "majority" },
        UnsafeSetting {
            name: "readPreference",
            values: &["secondary", "secondaryPreferred", "nearest"],
            risk: Risk::Lag,
            safe_value: "primary",
        },
    ],
    reads_may_lag: |settings| {
        let option = |name: &str| settings.get(name).map(String::as_str);
        option("readPreference").is_some_and(|preference| !preference.starts_with("primary"))
            || option("readConcernLevel") == Some("majority") && option("w").is_some_and(|w| w != "majority")
    },
    has_replica_sets: true,
    crash_safe: |fails_over| CrashSafe {
        settings: &[],
        client_settings: match fails_over {
            true => &[("w", "majority"), ("journal", "true"), ("readConcernLevel", "linearizable")],
            false => &[("w", "majority"), ("journal", "true"), ("readConcernLevel", "majority")],
        },
        members: if fails_over { 3 } else { 1 },
    },
    package: "mongodb",
    client_package: None,
    default_version: "8.0",
    program: "mongod",
    namesake: None,
    refuses_root: false,
    stop_signal: Signal::SIGKILL,
    password_file: str::to_owned,
    initialise: |_, _| None,
    has_reusable_data: false,
    serve: |launch, _, port| {
        let mut command = Command::new(&launch.program);
        command.arg("--dbpath=data").args(ALWAYS);
        if launch.is_in_replica_set {
            command.args(["--replSet", REPLICA_SET, "--oplogSize=256"]);
            // Only with this does a member say who it is, which partitions depend on.
            command.arg("--setParameter=enableTestCommands=1");
        }
        command.args(launch.options(port, |name, value| {
            Some(format!("--setParameter={}={value}", name.strip_prefix("setParameter.")?))
        }));
        command
    },
    url: |_, port| format!("mongodb://127.0.0.1:{port}/?directConnection=true"),
    probe: |_, port, pid| {
        Box::pin(async move {
            let status = admin(port)?.run_command(doc! {"serverStatus": 1}).await?;
            anyhow::ensure!(same_group(status.get_i64("pid")?, pid), "another mongod has port {port}");
            Ok(())
        })
    },
};
