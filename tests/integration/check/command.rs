//! `lostwrite check`, as a script sees it.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{lines, read, write};

/// The exit code, standard output and standard error.
fn check(folder: &Path, args: &[&str], input: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lostwrite"));
    command.current_dir(folder).arg("check").args(args);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // It may end without reading.
    child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn history(first_read: Value, last_read: Value) -> String {
    lines("d1", &[write(1, json!({"x": 1}), (0, 1)), read(first_read, (2, 3)), read(last_read, (4, 5))])
}

#[test]
fn each_verdict_has_its_exit_code() {
    let folder = tempfile::tempdir().unwrap();
    let code = |args: &[&str], input: &str| check(folder.path(), args, input).0;
    let (right, stale) = (json!({"x": 1}), json!({}));
    assert_eq!(code(&["-"], &history(right.clone(), right.clone())), 0);
    assert_eq!(code(&["-"], &history(stale.clone(), right.clone())), 1);
    assert_eq!(code(&["-", "--allow", "stale-read"], &history(stale.clone(), right.clone())), 0);
    assert_eq!(code(&["-", "--allow", "stale-read"], &history(stale.clone(), stale)), 1);
    assert_eq!(code(&["-", "--model", "counter"], &history(right.clone(), right)), 2);
    assert_eq!(code(&["missing.jsonl"], ""), 2);
    assert_eq!(code(&["-"], ""), 3);
    assert_eq!(code(&["-", "--model", "cas-register"], ""), 3);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn the_output_folder_holds_the_history_that_its_summary_names() {
    let folder = tempfile::tempdir().unwrap();
    let text = history(json!({}), json!({}));
    fs::write(folder.path().join("mine.jsonl"), &text).unwrap();
    for (source, out) in [("mine.jsonl", "from-file"), ("-", "from-pipe")] {
        let (code, stdout, _) = check(folder.path(), &[source, "--out", out, "--json"], &text);
        let cell = &serde_json::from_str::<Value>(&stdout).unwrap()["cells"][0];
        assert_eq!((code, &cell["target"], &cell["violating_docs"]), (1, &json!("history"), &json!(["d1"])));
        let kept = folder.path().join(out).join(cell["history"].as_str().unwrap());
        assert_eq!(fs::read_to_string(kept).unwrap(), text);
    }
}

#[test]
fn the_output_says_how_sure_it_is_and_what_it_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let exact = history(json!({"x": 1}), json!({"x": 1}));
    assert!(check(folder.path(), &["-"], &exact).1.contains("exact"));
    let repeated = exact + &lines("d1", &[write(2, json!({"x": 1}), (0, 1))]) + r#"{"type":"inv"#;
    let (code, stdout, stderr) = check(folder.path(), &["-"], &repeated);
    assert!(stdout.contains("sound") && stdout.contains("written twice with the same value"), "{stdout}");
    assert!((stdout + &stderr).contains("standard input, line 9: the last line is cut off"));
    assert_eq!(code, 0);
}

#[test]
fn a_register_starts_at_its_initial_value() {
    let folder = tempfile::tempdir().unwrap();
    for initial in ["0", "-1", ":idle", "[1 2]"] {
        let text = format!("{{:type :invoke :process 0 :f :read}} {{:type :ok :process 0 :value {initial}}}");
        let code = |args: &[&str]| check(folder.path(), args, &text).0;
        assert_eq!(
            [code(&["-", "--initial", initial]), code(&["-", "--initial", "5"]), code(&["-"])],
            [0, 1, 1]
        );
    }
    assert_eq!(check(folder.path(), &["-", "--initial", "0"], &history(json!({}), json!({}))).0, 2);
}

#[test]
fn a_history_whose_writes_were_mostly_never_read_is_no_pass() {
    let folder = tempfile::tempdir().unwrap();
    let calls = [write(1, json!({"x": 1}), (0, 1)), read(json!({"x": 1}), (2, 3))];
    for model in ["properties", "cas-register"] {
        let with_reads = |count: usize| {
            let text: String =
                (0..4).map(|doc| lines(&doc.to_string(), &calls[..1 + usize::from(doc < count)])).collect();
            check(folder.path(), &["-", "--model", model], &text)
        };
        assert_eq!(with_reads(2).0, 0);
        let (code, stdout, _) = with_reads(1);
        assert!(code == 3 && stdout.contains("3 of 4 acknowledged writes"), "{stdout}");
    }
}
