//! A throw-away MySQL server.

use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;
use sqlx::{Connection, MySqlConnection};

use crate::database::{CrashSafe, Launch, PASSWORD_FILE, Risk, ServerKind, UnsafeSetting};

const ALWAYS: &[&str] = &[
    "--bind-address=127.0.0.1",
    "--socket=",
    "--loose-mysqlx=OFF",
    "--auto-generate-certs=OFF",
    "--secure-file-priv=NULL",
    "--max-connect-errors=4294967295",
    "--max-prepared-stmt-count=1048576",
    "--innodb-buffer-pool-size=32M",
    "--loose-innodb-redo-log-capacity=16M",
    "--innodb-use-native-aio=OFF",
    "--max-binlog-size=64M",
    "--loose-binlog-expire-logs-seconds=300",
    // The lock tables need no instruments, apart from this one for metadata locks.
    "--performance-schema-instrument=%=OFF",
    "--performance-schema-instrument=wait/lock/metadata/sql/mdl=ON",
];
const FAST: &[&str] = &[
    "--skip-log-bin",
    "--innodb-flush-method=nosync",
    "--innodb-flush-log-at-trx-commit=0",
    "--innodb-doublewrite=OFF",
    "--loose-innodb-log-writer-threads=OFF",
];

pub static SERVER: ServerKind = ServerKind {
    default_port: 3306,
    has_host_lists: false,
    direct_option: None,
    negotiates_tls: true,
    framer: super::wire::framer,
    client_settings: &[],
    unsafe_settings: &[UnsafeSetting {
        name: "innodb_flush_log_at_trx_commit",
        values: &["0"],
        risk: Risk::Crash,
        safe_value: "1",
    }],
    reads_may_lag: |_| false,
    has_replica_sets: false,
    crash_safe: |_| CrashSafe {
        settings: &[("innodb_flush_log_at_trx_commit", "1"), ("log-bin", "binlog"), ("sync_binlog", "1")],
        ..CrashSafe::default()
    },
    package: "mysql-server",
    client_package: Some("mysql-client"),
    default_version: "9",
    program: "mysqld",
    namesake: Some("MariaDB"),
    refuses_root: false,
    stop_signal: Signal::SIGKILL,
    password_file: |password| format!("ALTER USER root@localhost IDENTIFIED BY '{password}';\n"),
    initialise: |launch, folder| {
        let mut command = mysqld(launch, folder);
        command.arg("--initialize-insecure").args(FAST);
        Some(command)
    },
    has_reusable_data: true,
    serve: |launch, folder, port| {
        let mut command = mysqld(launch, folder);
        command.args(launch.if_untuned(FAST)).arg("--init-file").arg(folder.join(PASSWORD_FILE));
        command.arg(format!("--max-connections={}", launch.connections)).args(launch.options(port, log_off));
        command
    },
    url: |launch, port| format!("mysql://root:{}@127.0.0.1:{port}/", launch.password),
    probe: |launch, port, _| {
        Box::pin(
            async move { Ok(MySqlConnection::connect(&(SERVER.url)(launch, port)).await?.close().await?) },
        )
    },
};

fn mysqld(launch: &Launch, folder: &Path) -> Command {
    let mut command = Command::new(&launch.program);
    command.args(["--no-defaults", "--datadir"]).arg(folder.join("data")).arg("--tmpdir").arg(folder);
    command.args(nix::unistd::geteuid().is_root().then_some("--user=root")).args(ALWAYS);
    command
}

/// The value of `--log-bin` is a file name, so `--log-bin=OFF` would turn the log on.
fn log_off(name: &str, value: &str) -> Option<String> {
    matches!((name, value.to_lowercase().as_str()), ("log-bin" | "log_bin", "off" | "false" | "0"))
        .then(|| "--skip-log-bin".to_owned())
}
