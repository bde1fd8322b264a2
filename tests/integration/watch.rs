//! `run --watch`.

use std::fs::File;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Folder, eventually};

#[test]
fn a_typo_and_its_repair_cost_no_restart() {
    let folder = Folder::new();
    folder.run("init http").exits(0);
    let guard = folder
        .read("http.toml")
        .replace("start = \"", "start = \"echo >> starts; ")
        .replace("start = '", "start = 'echo >> starts; ");
    folder.write("http.toml", &guard).write("few.toml", "extends = 'disjoint'\ndocuments = 4\nneeds = []");
    let log = File::create(folder.join("log")).unwrap();
    let mut command = folder.command("run --watch --guard http.toml --workload few.toml --clients 2");
    let mut watching = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
    let wait_for_run = |count| eventually(|| folder.read("log").matches("Waiting for").count() >= count);
    wait_for_run(1);
    folder.write("http.toml", &format!("atempts = 3\n{guard}"));
    wait_for_run(2);
    folder.write("http.toml", &guard);
    wait_for_run(3);
    kill(Pid::from_raw(watching.id().cast_signed()), Signal::SIGINT).unwrap();
    let (status, log) = (watching.wait().unwrap(), folder.read("log"));
    assert!(log.contains("did you mean `attempts`") && log.matches("seed ").count() >= 2, "{log}");
    assert_eq!((status.code(), folder.read("starts").lines().count()), (Some(0), 1), "{log}");
}
