//! What differs between the servers: their command lines, their URLs, and how to ask if they are up.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use bson::doc;
use mongodb::options::{ClientOptions, ServerAddress, ServerMonitoringMode};
use nix::sys::signal::Signal;
use sqlx::{Connection, MySqlConnection, PgConnection};

use super::{Notify, Request, programs};
use crate::database::Database;
use crate::support::process::same_group;

pub const REPLICA_SET: &str = "lostwrite";

/// The file, in a server's folder, that gives its superuser a password.
pub const PASSWORD_FILE: &str = "password";

const POSTGRES: &[&str] = &[
    "--listen_addresses=127.0.0.1",
    "--unix_socket_directories=",
    "--shared_buffers=32MB",
    // Keeps shared memory in the data folder, where a crash cannot strand it.
    "--dynamic_shared_memory_type=mmap",
    "--log_min_error_statement=panic",
];
const POSTGRES_FAST: &[&str] = &["--fsync=off", "--full_page_writes=off", "--jit=off"];

const MYSQL: &[&str] = &[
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
const MYSQL_FAST: &[&str] = &[
    "--skip-log-bin",
    "--innodb-flush-method=nosync",
    "--innodb-flush-log-at-trx-commit=0",
    "--innodb-doublewrite=OFF",
    "--loose-innodb-log-writer-threads=OFF",
];

const MONGODB: &[&str] = &[
    "--bind_ip=127.0.0.1",
    "--nounixsocket",
    "--quiet",
    "--wiredTigerCacheSizeGB=0.25",
    "--setParameter=diagnosticDataCollectionEnabled=false",
];

#[derive(Clone)]
pub struct Recipe {
    request: Request,
    program: PathBuf,
    /// A SQL superuser can read files and run programs, so other local users must not be one.
    password: String,
}

impl Recipe {
    pub async fn new(request: &Request, notify: Notify<'_>) -> Result<Self> {
        let program = programs::server(request.database, request.version.as_deref(), notify).await?;
        Ok(Self { request: request.clone(), program, password: format!("{:032x}", rand::random::<u128>()) })
    }

    pub fn database(&self) -> Database {
        self.request.database
    }

    pub fn password_file(&self) -> String {
        match self.database() {
            Database::Mysql => format!("ALTER USER root@localhost IDENTIFIED BY '{}';\n", self.password),
            _ => self.password.clone(),
        }
    }

    /// The quickest way to end the server that strands nothing outside its folder.
    pub fn stop_signal(&self) -> Signal {
        if self.database() == Database::Postgres { Signal::SIGQUIT } else { Signal::SIGKILL }
    }

    /// The command that fills `folder/data`, where one is needed.
    pub fn initialise(&self, folder: &Path) -> Option<Command> {
        match self.database() {
            Database::Postgres => {
                let mut command = self.command(&self.program.with_file_name("initdb"), folder);
                command.args([
                    "--pgdata=data",
                    "--username=postgres",
                    "--auth=md5",
                    "--pwfile",
                    PASSWORD_FILE,
                ]);
                command.args(["--encoding=UTF8", "--no-locale", "--no-sync"]);
                Some(command)
            }
            Database::Mysql => {
                let mut command = self.mysqld(folder);
                command.arg("--initialize-insecure").args(MYSQL_FAST);
                Some(command)
            }
            _ => None,
        }
    }

    pub fn serve(&self, folder: &Path, port: u16) -> Command {
        let Request { database, clients, settings, members, .. } = &self.request;
        // Several cells run at once, and a connection that was thrown away lingers on the server.
        let connections = clients * 8 + 300;
        let fast = |options: &'static [&'static str]| if settings.is_empty() { options } else { &[] };
        let mut command = self.command(&self.program, folder);
        match database {
            Database::Postgres => {
                command.args(["-D", "data"]).args(POSTGRES).args(fast(POSTGRES_FAST));
                command.arg(format!("--max_connections={connections}"));
            }
            Database::Mysql => {
                command = self.mysqld(folder);
                command.args(fast(MYSQL_FAST)).arg("--init-file").arg(folder.join(PASSWORD_FILE));
                command.arg(format!("--max-connections={connections}"));
            }
            _ => {
                command.arg("--dbpath=data").args(MONGODB);
                if *members > 0 {
                    command.args(["--replSet", REPLICA_SET, "--oplogSize=256"]);
                    // Only with this does a member say who it is, which partitions depend on.
                    command.arg("--setParameter=enableTestCommands=1");
                }
            }
        }
        command.arg(format!("--port={port}"));
        command.args(settings.iter().map(|(name, value)| option(name, value)));
        command
    }

    pub fn url(&self, port: u16) -> String {
        let password = &self.password;
        match self.database() {
            Database::Postgres => {
                format!("postgres://postgres:{password}@127.0.0.1:{port}/postgres?sslmode=disable")
            }
            Database::Mysql => format!("mysql://root:{password}@127.0.0.1:{port}/"),
            _ => format!("mongodb://127.0.0.1:{port}/?directConnection=true"),
        }
    }

    /// Succeeds if our server, and not a stranger that took its port, accepts queries.
    pub async fn probe(&self, port: u16, pid: u32) -> Result<()> {
        // Drivers wait long before they try a closed port again.
        tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
        match self.database() {
            Database::Postgres => PgConnection::connect(&self.url(port)).await?.close().await?,
            Database::Mysql => MySqlConnection::connect(&self.url(port)).await?.close().await?,
            _ => {
                let status = mongod_admin(port)?.run_command(doc! {"serverStatus": 1}).await?;
                ensure!(same_group(status.get_i64("pid")?, pid), "another mongod has port {port}");
            }
        }
        Ok(())
    }

    fn mysqld(&self, folder: &Path) -> Command {
        let mut command = self.command(&self.program, folder);
        command.args(["--no-defaults", "--datadir"]).arg(folder.join("data")).arg("--tmpdir").arg(folder);
        command.args(nix::unistd::geteuid().is_root().then_some("--user=root")).args(MYSQL);
        command
    }

    fn command(&self, program: &Path, folder: &Path) -> Command {
        let mut command = programs::command(self.database(), program);
        command.current_dir(folder).env("LC_ALL", "C");
        command
    }
}

/// One setting as a command-line option.
fn option(name: &str, value: &str) -> String {
    if let Some(parameter) = name.strip_prefix("setParameter.") {
        return format!("--setParameter={parameter}={value}");
    }
    // The value of `--log-bin` is a file name, so `--log-bin=OFF` would turn the log on.
    match (name, value.to_lowercase().as_str()) {
        ("log-bin" | "log_bin", "off" | "false" | "0") => "--skip-log-bin".to_owned(),
        (_, "") => format!("--{name}"),
        _ => format!("--{name}={value}"),
    }
}

/// The `admin` database of one mongod, whatever its role.
pub fn mongod_admin(port: u16) -> Result<mongodb::Database> {
    let options = ClientOptions::builder()
        .hosts(vec![ServerAddress::Tcp { host: "127.0.0.1".to_owned(), port: Some(port) }])
        .direct_connection(true)
        .server_monitoring_mode(ServerMonitoringMode::Poll)
        .server_selection_timeout(Duration::from_secs(5))
        .build();
    Ok(mongodb::Client::with_options(options)?.database("admin"))
}
