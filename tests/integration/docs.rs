//! Runs the commands that the manual shows.

use std::path::Path;
use std::process::Command;

use crate::support::{Folder, Ran};

/// Each `lostwrite` command in a page's shell blocks, with the exit code that its comment gives, or else 0.
fn commands(page: &str) -> Vec<(String, i32)> {
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page))
        .unwrap()
        .replace("\\\n", "");
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let lines = blocks
        .flat_map(str::lines)
        .filter(|line| line.starts_with("lostwrite ") || line.contains("| lostwrite "));
    let parse = |line: &str| {
        let (command, comment) = line.split_once(" # ").unwrap_or((line, ""));
        let code =
            comment.starts_with("exit").then(|| comment.chars().find_map(|c| c.to_digit(10))).flatten();
        (command.trim().replace(" [DIR]", "").replace(" --duration 1h", ""), code.unwrap_or(0).cast_signed())
    };
    lines.map(parse).collect()
}

/// Other tests run the whole built-in suites.
fn needs_servers(command: &str) -> bool {
    ["--db", "docker", "run faults"].iter().any(|word| command.contains(word))
}

fn follow(folder: &Folder, page: &str, is_wanted: impl Fn(&str) -> bool) {
    let binary = Path::new(env!("CARGO_BIN_EXE_lostwrite"));
    let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let wanted: Vec<_> = commands(page).into_iter().filter(|(command, _)| is_wanted(command)).collect();
    assert!(!wanted.is_empty(), "{page} shows no such command");
    for (command, code) in wanted {
        println!("{page}: {command}");
        let mut shell = Command::new("sh");
        shell.args(["-c", &command]).current_dir(folder.path()).env("PATH", &path).env_remove("LOSTWRITE_DB");
        Ran::from(shell.output().unwrap()).exits(code);
    }
}

#[test]
fn pages_that_start_from_an_empty_folder() {
    for page in [
        "README.md",
        "docs/running.md",
        "docs/counterexamples.md",
        "docs/suites.md",
        "docs/faults.md",
        "docs/field-bugs.md",
    ] {
        follow(&Folder::new(), page, |command| !needs_servers(command));
    }
}

#[test]
#[ignore = "needs database servers and Python"]
fn commands_that_need_more_than_lostwrite() {
    for page in ["README.md", "docs/faults.md"] {
        follow(&Folder::new(), page, |command| command.contains("--db"));
    }
    follow(&Folder::new(), "docs/programs.md", |_| true);
}

#[test]
fn pages_about_saved_runs_and_histories() {
    let folder = Folder::new();
    let run = "run --guard row-lock --workload ties";
    for out in [
        "--shard 1/3 --out shard-1",
        "--shard 2/3 --out shard-2",
        "--shard 3/3 --out shard-3",
        "--out last-release",
        "",
    ] {
        folder.run(&format!("{run} {out}")).exits(0);
    }
    let history = folder.read("last-release/cells/1/history.jsonl");
    folder.write("history.jsonl", &history).write("client-1.jsonl", &history);
    folder.write(
        "history.edn",
        "{:process 0 :type :invoke :f :write :value 1}\n{:process 0 :type :ok :f :write :value 1}
         {:process 0 :type :invoke :f :read}\n{:process 0 :type :ok :f :read :value 1}",
    );
    folder.write("suite.toml", "[[cells]]\nguards = 'row-lock'\nworkloads = 'ties'");
    folder.write("last-release.json", &folder.read("last-release/summary.json"));
    follow(&folder, "docs/reports.md", |_| true);
    follow(&folder, "docs/histories.md", |_| true);
    follow(&folder, "docs/nightly.md", |_| true);
}
