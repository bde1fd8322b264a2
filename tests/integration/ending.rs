//! However a command ends, it leaves nothing behind and keeps its verdict.

use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::services::service;
use crate::support::{Folder, eventually};

/// Starts a long run with its own temporary folder, and waits until it is in its first cell.
fn start(folder: &Folder, mut command: Command) -> Child {
    folder.write("tmp/kept", "");
    command.args(["--duration", "10m", "--clients", "2", "--out", "out"]).env("TMPDIR", folder.join("tmp"));
    let run =
        command.env("DB_PASSWORD", "Zq9madeup").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually(|| folder.join("out/cells/1/history.jsonl").exists());
    run
}

fn signal(process: u32, signal: impl Into<Option<Signal>>) -> bool {
    kill(Pid::from_raw(process.cast_signed()), signal).is_ok()
}

#[test]
fn sighup_ends_a_run_with_a_summary_even_if_it_comes_twice() {
    let folder = Folder::new();
    let mut run = start(&folder, folder.command("run --guard per-key-timestamp --workload same-keys"));
    assert!(signal(run.id(), Signal::SIGHUP) && signal(run.id(), Signal::SIGHUP));
    assert_eq!(run.wait().unwrap().code(), Some(3));
    assert!(folder.read("out/summary.json").contains(r#""interrupted":true"#));
}

#[test]
fn sigkill_leaves_no_process_no_temporary_file_and_no_raw_log() {
    let linger = "echo $DB_PASSWORD >&2; { sleep 600 & echo $! >>left; }";
    let program = format!(r#"{linger}; while read -r _; do echo "{{\"type\":\"fail\"}}"; done; wait"#);
    let exec = format!("--exec {}", shell_words::quote(&program));
    for subject in ["--guard per-key-timestamp", "--guard service.toml", &exec] {
        let folder = Folder::new();
        folder.write("left", "").write("service.toml", &service(&folder, linger, "'sqlite'"));
        let mut run = start(&folder, folder.command(&format!("run {subject} --workload disjoint")));
        run.kill().and_then(|()| run.wait()).unwrap();
        eventually(|| !folder.read("left").lines().any(|pid| signal(pid.parse().unwrap(), None)));
        eventually(|| folder.join("tmp").read_dir().unwrap().count() == 1);
        folder.assert_nowhere(&["Zq9madeup"]);
    }
}

#[test]
fn a_closed_pipe_changes_no_verdict() {
    for (guard, code) in [("per-key-timestamp", 0), ("unguarded", 1)] {
        let (folder, (reader, closed)) = (Folder::new(), std::io::pipe().unwrap());
        drop(reader);
        let mut command = folder.command(&format!("run -v --guard {guard} --workload same-keys --seed 1"));
        let status = command.stdout(closed.try_clone().unwrap()).stderr(closed).status().unwrap();
        assert_eq!(status.code(), Some(code));
    }
}

#[test]
fn an_oversized_input_is_refused() {
    let folder = Folder::new();
    std::fs::File::create(folder.join("huge.json")).unwrap().set_len(1 << 32).unwrap();
    for command in [
        "replay",
        "report",
        "compare huge.json",
        "run",
        "run --guard",
        "explore --guard",
        "check",
        "check --out out",
    ] {
        for input in ["./huge.json", "/dev/zero"] {
            folder.run(&format!("{command} {input}")).exits(2).says(if command.starts_with("check") {
                "longer than"
            } else {
                "is over"
            });
        }
    }
}
