//! Throw-away servers, supervised processes and the proxy.

use std::fs::Permissions;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use lostwrite::internal::{Callers, Link, Proxy, Supervised};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{Folder, Ran, eventually};

const SERVERS: [&str; 3] = ["postgres", "mysql", "mongodb"];
const ONE_CELL: &str = "--guard per-key-timestamp --workload overlapping";

/// The state of each live process that works in `folder`.
fn processes_in(folder: &Path) -> Vec<ProcessStatus> {
    let mut system = System::new().unwrap();
    let with_folders = ProcessRefreshKind::nothing().without_tasks().with_cwd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, with_folders);
    let here = system
        .processes()
        .values()
        .filter(|process| process.cwd().is_some_and(|cwd| cwd.starts_with(folder)));
    here.map(sysinfo::Process::status).collect()
}

/// A command whose servers keep their data in the returned folder.
fn with_own_tmp(folder: &Folder, arguments: &str) -> (Command, PathBuf) {
    let tmp = folder.path().canonicalize().unwrap().join("tmp");
    std::fs::create_dir(&tmp).unwrap();
    for open in [folder.path(), &tmp] {
        std::fs::set_permissions(open, Permissions::from_mode(0o755)).unwrap();
    }
    let mut command = folder.command(arguments);
    command.env("TMPDIR", &tmp).process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
    (command, tmp)
}

fn is_clean(tmp: &Path) -> bool {
    processes_in(tmp).is_empty() && tmp.read_dir().unwrap().next().is_none()
}

/// Signals the run's process group, as a terminal does, while its server is paused.
fn signal_during_a_pause(folder: &Folder, server: &str, signal: Signal) -> (Ran, PathBuf) {
    let (mut command, tmp) =
        with_own_tmp(folder, &format!("run --db {server} {ONE_CELL} --fault pause:for=1h"));
    let run = command.spawn().unwrap();
    // A brief pause could end before the signal arrives, so wait for a pause that lasts.
    let mut looks_in_a_row = 0;
    eventually(|| {
        let is_paused = processes_in(&tmp).contains(&ProcessStatus::Stop);
        looks_in_a_row = if is_paused { looks_in_a_row + 1 } else { 0 };
        looks_in_a_row == 25
    });
    killpg(Pid::from_raw(run.id().cast_signed()), signal).unwrap();
    (run.wait_with_output().unwrap().into(), tmp)
}

#[test]
#[ignore = "needs PostgreSQL, MySQL and MongoDB, or micromamba"]
fn a_server_takes_256_clients_and_leaves_nothing_behind() {
    for server in SERVERS {
        let folder = Folder::new();
        let (mut command, tmp) =
            with_own_tmp(&folder, &format!("run --db {server} {ONE_CELL} --clients 256"));
        Ran::from(command.output().unwrap()).exits(0);
        assert!(!folder.cells()[0]["server_version"].as_str().unwrap().contains("MariaDB"));
        assert!(is_clean(&tmp), "{server}");
    }
}

#[test]
#[ignore = "needs PostgreSQL, MySQL and MongoDB, or micromamba"]
fn a_paused_server_does_not_outlive_a_killed_run() {
    for server in SERVERS {
        let folder = Folder::new();
        let (ran, tmp) = signal_during_a_pause(&folder, server, Signal::SIGKILL);
        assert_eq!(ran.code, None);
        eventually(|| is_clean(&tmp));
    }
}

#[test]
#[ignore = "needs PostgreSQL, or micromamba"]
fn ctrl_c_spares_the_server_for_the_final_reads() {
    let folder = Folder::new();
    let (ran, tmp) = signal_during_a_pause(&folder, "postgres", Signal::SIGINT);
    ran.exits(3).says("interrupted");
    assert!(is_clean(&tmp));
    let history = folder.read("reports/latest/cells/1/history.jsonl");
    let (_, after_healing) = history.split_once(r#""active":false"#).unwrap();
    assert!(after_healing.contains(r#""type":"ok","value":{"#), "no read succeeded:\n{after_healing}");
}

#[test]
#[ignore = "needs PostgreSQL, MySQL and MongoDB, or micromamba"]
fn a_server_that_will_not_start_is_quoted() {
    for server in SERVERS {
        let folder = Folder::new();
        let (mut command, tmp) =
            with_own_tmp(&folder, &format!("run --db {server} {ONE_CELL} --server nonsense=1"));
        Ran::from(command.output().unwrap()).exits(4).says("Its log ends").says("nonsense");
        assert!(is_clean(&tmp), "{server}");
    }
}

fn write_program(folder: &Folder, name: &str, script: &str) {
    // A file that this process had open for writing could be busy in another test's fork.
    let make =
        format!("mkdir -p bin && printf '#!/bin/sh\\n%s\\n' \"$0\" > bin/{name} && chmod +x bin/{name}");
    assert!(
        Command::new("sh").args(["-c", &make, script]).current_dir(folder.path()).status().unwrap().success()
    );
}

fn run_with_own_programs(folder: &Folder, server: &str) -> Ran {
    let mut command = folder.command(&format!("run --db {server} {ONE_CELL}"));
    command
        .env("PATH", folder.join("bin"))
        .env("HOME", folder.path())
        .env("XDG_CACHE_HOME", folder.join("cache"));
    command.output().unwrap().into()
}

#[test]
fn with_only_mariadb_at_hand_the_error_says_how_to_get_mysql() {
    let folder = Folder::new();
    write_program(&folder, "mysqld", "echo 'mysqld  Ver 10.11.19-MariaDB for debian-linux-gnu'");
    run_with_own_programs(&folder, "mysql").exits(4).says("install micromamba").says("--db mysql://");
}

#[test]
fn a_broken_install_is_quoted_and_never_used() {
    let folder = Folder::new();
    let half_done = r#"while [ "$1" != --prefix ]; do shift; done
        [ -e "$2" ] && echo "found leftovers"; command -p mkdir -p "$2/bin"; echo "disk is full"; exit 1"#;
    write_program(&folder, "micromamba", half_done);
    for _ in 0..2 {
        let ran = run_with_own_programs(&folder, "mongodb").exits(4).says("disk is full");
        assert!(!ran.stdout.contains("leftovers"), "{}", ran.stdout);
    }
}

#[test]
fn a_supervised_command_is_asked_to_end_and_takes_its_children_along() {
    let folder = Folder::new();
    let line = "trap 'echo asked > ended; exit' TERM; sleep 1000 & echo > started; wait";
    let mut service = Supervised::shell(line, folder.path(), &folder.join("log")).unwrap();
    eventually(|| folder.join("started").exists());
    let here = folder.path().canonicalize().unwrap();
    assert_eq!(service.pause().unwrap().len(), 2);
    eventually(|| processes_in(&here) == [ProcessStatus::Stop; 2]);
    drop(service);
    assert_eq!(folder.read("ended"), "asked\n");
    assert_eq!(processes_in(&here), []);
}

/// A proxy, and both ends of a connection through it.
async fn proxied() -> (Proxy, TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = Proxy::start().await.unwrap();
    proxy.aim("127.0.0.1", listener.local_addr().unwrap().port());
    let client = TcpStream::connect(("127.0.0.1", proxy.port())).await.unwrap();
    (proxy, client, listener.accept().await.unwrap().0)
}

#[tokio::test]
async fn a_black_hole_holds_a_request_until_it_is_cleared() {
    let (proxy, mut client, mut server) = proxied().await;
    proxy.set(Link::BlackHole, Callers::Clients);
    client.write_u8(7).await.unwrap();
    drop(client);
    assert!(tokio::time::timeout(Duration::from_millis(100), server.read_u8()).await.is_err());
    proxy.clear();
    assert_eq!(server.read_u8().await.unwrap(), 7);
}

#[tokio::test]
async fn a_reset_lets_the_request_land_and_loses_the_reply() {
    let (proxy, mut client, mut server) = proxied().await;
    proxy.set(Link::Reset, Callers::Clients);
    client.write_u8(7).await.unwrap();
    assert_eq!(server.read_u8().await.unwrap(), 7);
    server.write_u8(8).await.unwrap();
    assert_eq!(client.read_u8().await.unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert_eq!(proxy.clear(), 1);
}

#[tokio::test]
async fn a_reset_spares_the_handshake_of_a_server_that_speaks_first() {
    let (proxy, mut client, mut server) = proxied().await;
    proxy.set(Link::Reset, Callers::Clients);
    let mut passed = 0;
    while server.write_u8(8).await.is_ok() && client.read_u8().await.is_ok() && passed < 20 {
        passed += 1;
        client.write_u8(7).await.unwrap();
        server.read_u8().await.unwrap();
    }
    assert_eq!(passed, 8);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_cell_takes_over_the_connections_of_the_last_and_none_of_their_state() {
    let folder = Folder::new();
    let session = "SELECT 1 / (setting = '0')::int FROM pg_settings WHERE name = 'statement_timeout'; SET statement_timeout = 9999; \
        CREATE TEMP TABLE scratch (n int); PREPARE mine AS SELECT 1";
    let guard = format!(
        "extends = 'version-counter'\nsession = [{{ run = \"{session}\" }}, {{ run = 'SELECT pg_backend_pid() AS backend' }}]"
    );
    folder.write("one.toml", &guard).write("two.toml", &guard);
    let log = folder.run("-vv run --db postgres --guard one.toml --guard two.toml").exits(0).stderr;
    let backends =
        Vec::from_iter(log.lines().filter_map(|line| line.split(r#"{"backend":"#).nth(1)?.split('}').next()));
    let different = std::collections::HashSet::<_>::from_iter(&backends).len();
    assert!(backends.len() >= 32 && different < 24, "{different} of {backends:?}");
}

#[test]
#[ignore = "needs MySQL"]
fn mysql_starts_from_its_saved_data_and_replaces_a_damaged_copy() {
    let (folder, cache) = (Folder::new(), Folder::new());
    let log = folder.run("-v run --guard version-counter --db mysql").exits(0).stderr;
    let program = log.split_whitespace().rfind(|word| word.ends_with("/mysqld")).unwrap();
    let path = format!("{}:{}", program.trim_end_matches("/mysqld"), std::env::var("PATH").unwrap());
    let initialises = || {
        let mut command = folder.command("-v run --guard version-counter --db mysql");
        command.env("PATH", &path).env("HOME", cache.path()).env_remove("XDG_CACHE_HOME");
        crate::support::Ran::from(command.output().unwrap()).exits(0).stderr.contains("--initialize-insecure")
    };
    assert_eq!([initialises(), initialises()], [true, false]);
    let damage =
        std::process::Command::new("find").arg(cache.path()).args(["-name", "mysql.ibd", "-delete"]).status();
    assert!(damage.unwrap().success());
    assert_eq!([initialises(), initialises()], [true, false]);
}
