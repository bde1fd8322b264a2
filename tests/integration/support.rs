//! Runs the real binary in a folder of its own, as a user would.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

pub struct Folder(tempfile::TempDir);

/// What a command printed, and how it ended.
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// `arguments` are split as a shell would.
fn command(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lostwrite"));
    command.args(shell_words::split(arguments).unwrap()).current_dir(folder).env_remove("LOSTWRITE_DB");
    command
}

pub fn lostwrite(folder: &Path, arguments: &str) -> Ran {
    command(folder, arguments).output().unwrap().into()
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> &Self {
        std::fs::create_dir_all(self.join(name).parent().unwrap()).unwrap();
        std::fs::write(self.join(name), text).unwrap();
        self
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        let path = self.join(name);
        std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn command(&self, arguments: &str) -> Command {
        command(self.path(), arguments)
    }

    pub fn run(&self, arguments: &str) -> Ran {
        lostwrite(self.path(), arguments)
    }

    /// No file below this folder holds any of these.
    #[track_caller]
    pub fn assert_nowhere(&self, secrets: &[&str]) -> &Self {
        let mut folders = vec![self.path().to_owned()];
        while let Some(folder) = folders.pop() {
            for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    folders.push(path);
                } else if let Some(secret) = secrets.iter().find(|secret| self.read(&path).contains(**secret))
                {
                    panic!("{} holds {secret}", path.display());
                }
            }
        }
        self
    }

    /// The cells of the newest run.
    pub fn cells(&self) -> Vec<Value> {
        cells(&self.read("reports/latest/summary.json"))
    }

    /// A file that the newest run's summary names, as a path from this folder that later runs leave valid.
    pub fn saved(&self, file: &Value) -> String {
        self.join("reports/latest").canonicalize().unwrap().join(file.as_str().unwrap()).display().to_string()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// On either stream, however the lines are wrapped.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let unwrapped = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let all = format!("{}\n{}", self.stdout, self.stderr);
        assert!(unwrapped(&all).contains(&unwrapped(words)), "no `{words}` in:\n{all}");
        self
    }
}

pub fn cells(summary: &str) -> Vec<Value> {
    serde_json::from_value(serde_json::from_str::<Value>(summary).unwrap()["cells"].take()).unwrap()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Waits for something that another process does.
#[track_caller]
pub fn eventually(mut has_happened: impl FnMut() -> bool) {
    for _ in 0..6_000 {
        if has_happened() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    panic!("it did not happen within two minutes");
}
