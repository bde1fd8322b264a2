//! Programs under `--exec`.

use crate::support::{Folder, json_lines};

/// Counters in files, one line an add. `$before` and `$after` run around each request.
const COUNTER: &str = r#"
echo "$$" >> started
while read -r line; do
    doc=${line#*\"doc\":\"}; doc=${doc%%\"*}; amount=${line##*:}; count=$((count + 1))
    eval "$1"
    case $line in
    *'"add"'*) echo "${amount%\}}" >> "doc-$doc"; reply='{"type":"ok"}' ;;
    *) sum=0; : >> "doc-$doc"; while read -r n; do sum=$((sum + n)); done < "doc-$doc"
       reply="{\"type\":\"ok\",\"value\":$sum}" ;;
    esac
    eval "$2"
    printf '%s\n' "$reply"
done
echo "$$" >> ended
"#;

fn counter(before: &str, after: &str, options: &str) -> (Folder, crate::support::Ran) {
    let folder = Folder::new();
    folder
        .write("counter.sh", COUNTER)
        .write("few.toml", "extends = 'counter'\ndocuments = 20\nbursts = 0\nneeds = []");
    let command = shell_words::join(["sh", "counter.sh", before, after]);
    let ran = folder.run(&format!(
        "run --exec {} --workload few.toml --clients 4 {options}",
        shell_words::quote(&command)
    ));
    (folder, ran)
}

fn errors(folder: &Folder) -> Vec<String> {
    let history = json_lines(&folder.read(folder.saved(&folder.cells()[0]["history"])));
    history.iter().filter(|line| line["type"] == "info").map(|line| line["error"].to_string()).collect()
}

#[test]
fn each_client_has_one_copy_for_all_cells_and_each_ends_by_itself() {
    let (folder, ran) = counter("", "", "--workload counter");
    ran.exits(0);
    assert_eq!(folder.cells().len(), 2);
    assert_eq!([folder.read("started").lines().count(), folder.read("ended").lines().count()], [4, 4]);
}

#[test]
fn a_crash_after_the_write_is_info_and_a_restart() {
    let (folder, ran) = counter("", "[ $count -lt 20 ] || { echo out of memory >&2; exit 1; }", "");
    ran.exits(0);
    assert!(errors(&folder).iter().any(|error| error.contains("out of memory")));
    assert!(folder.read("started").lines().count() > 4);
    assert!(folder.read("reports/latest/cells/1/stderr.log").contains("out of memory"));
}

#[test]
fn a_stray_line_is_info_and_never_answers_the_next_request() {
    let (folder, ran) = counter("[ $count -ne 20 ] || echo DEBUG saving", "", "");
    ran.exits(0);
    assert!(errors(&folder).iter().any(|error| error.contains("DEBUG saving")));
}

#[test]
fn a_hang_is_info_and_the_copy_is_ended() {
    let (folder, ran) =
        counter("", "if [ $count = 20 ] && mkdir once; then exec sleep 600; fi", "--param timeout=3s");
    ran.exits(0);
    assert!(errors(&folder).iter().any(|error| error.contains("no reply within 3s")));
    let is_running =
        |pid: &str| nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.parse().unwrap()), None).is_ok();
    crate::support::eventually(|| !folder.read("started").lines().any(is_running));
}

#[test]
fn a_start_may_take_longer_than_a_request_may() {
    let (folder, ran) = counter("[ $count != 1 ] || sleep 3.2", "", "--param timeout=3s");
    ran.exits(0);
    assert_eq!(errors(&folder), [""; 0]);
}

#[test]
fn replies_may_have_crlf_a_byte_order_mark_and_blank_lines() {
    let (folder, ran) = counter("", r#"reply=$(printf '\357\273\277%s\r\n\r' "$reply")"#, "");
    ran.exits(0);
    assert_eq!(errors(&folder), [""; 0]);
}

#[test]
fn ids_can_be_uuids() {
    let (folder, ran) = counter("", "", "--param id=uuid");
    ran.exits(0);
    let history = json_lines(&folder.read("reports/latest/cells/1/history.jsonl"));
    history[1]["doc"].as_str().unwrap().parse::<uuid::Uuid>().unwrap();
}

#[test]
fn a_program_that_cannot_do_one_write_is_one_error_that_quotes_it() {
    for (command, words) in [
        ("./no-such-program", "no-such-program"),
        ("while read l; do echo hello; done", "printed `hello`"),
        (r#"while read l; do echo '{"type":"ok"}'; done"#, "a read needs `value`"),
        (r#"while read l; do echo '{"type":"info","error":"no database"}'; done"#, "no database"),
        ("read l; head -c 5000000 /dev/zero", "a line of over"),
    ] {
        Folder::new().run(&format!("run --exec {}", shell_words::quote(command))).exits(4).says(words);
    }
    let stores_nothing = shell_words::quote(r#"while read l; do echo '{"type":"ok","value":null}'; done"#);
    Folder::new().run(&format!("run --exec {stores_nothing}")).exits(2).says("3 fresh documents in a row");
    Folder::new().run("run --exec 'cat > /dev/null' --param timeout=100ms").exits(4).says("flush");
}

#[test]
fn a_program_that_only_fails_is_inconclusive() {
    let command = r#"while read l; do echo '{"type":"fail"}'; done"#;
    Folder::new().run(&format!("run --workload disjoint --exec {}", shell_words::quote(command))).exits(3);
}

#[test]
fn the_database_url_reaches_the_program_and_its_password_goes_no_further() {
    let folder = Folder::new();
    let ran = folder
        .run("run --exec 'echo cannot use $LOSTWRITE_DB_URL >&2' --db postgres://app:hunter22@127.0.0.1:1/x");
    let ran = ran.exits(4).says("cannot use postgres://app:***@127.0.0.1:");
    folder.write("printed", &(ran.stdout + &ran.stderr)).assert_nowhere(&["hunter22"]);
}
