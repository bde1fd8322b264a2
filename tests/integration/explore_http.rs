//! `explore` of a service, with refusals taken for reads and with several cases at once.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::mock::{reply, serve};
use crate::support::{Folder, Ran};

const GUARD: &str = r#"attempts = "unlimited"
deletes = false
properties = { a = "integer", b = "integer" }
session = { url = "/login" }
[[write]]
url = "/{{ id }}"
[[write]]
method = "PUT"
url = "/{{ id }}"
headers.If-Match = "{{ headers.etag }}"
body = "{{ body | merge(patch) }}"
[read]
url = "/{{ id }}"
document = "body"
"#;

#[derive(Clone, Copy, PartialEq)]
enum Habit {
    /// Any document's write makes every tag stale.
    OneVersionForAll,
    /// Enough for the probe and for one case at a time.
    FewLogins,
    StoresWhatItRefuses,
    /// It takes three writes to show.
    ForgetsAfterTwoRefusals,
}

fn explore(habit: Habit, writes: &str) -> (Ran, Value) {
    let guard = format!("writes = '{writes}'\n{GUARD}");
    let mut docs: HashMap<String, (u32, u32, Value)> = HashMap::new();
    let (mut writes, mut logins) = (0, 0);
    let url = serve(move |request| {
        if request.path == "/login" {
            logins += 1;
            return reply(if habit == Habit::FewLogins && logins > 9 { 403 } else { 200 }, "{}");
        }
        let (version, refusals, doc) = docs.entry(request.path.clone()).or_insert((0, 0, json!({})));
        let tag = if habit == Habit::OneVersionForAll { writes } else { *version }.to_string();
        if request.method == "GET" {
            return reply(200, doc).with("ETag", tag);
        }
        let forgets = habit == Habit::ForgetsAfterTwoRefusals && *refusals == 2;
        let is_accepted = request.header("if-match") == tag || forgets;
        if is_accepted || habit == Habit::StoresWhatItRefuses {
            (*version, *doc, writes) = (*version + 1, request.json(), writes + 1);
        }
        *refusals += u32::from(!is_accepted);
        reply(if is_accepted { 200 } else { 412 }, "{}")
    });
    let folder = Folder::new();
    let ran = folder.write("guard.toml", &guard).run(&format!("explore --guard guard.toml --db {url}"));
    (ran, folder.cells().swap_remove(0))
}

#[test]
fn a_service_that_other_cases_disturb_is_still_covered_in_full() {
    let [one_version, few_logins] = [Habit::OneVersionForAll, Habit::FewLogins].map(|habit| {
        let (ran, cell) = explore(habit, "whole");
        ran.exits(0);
        cell["coverage"].to_string()
    });
    assert!(one_version.contains("counts as a read") && !one_version.contains("forced"), "{one_version}");
    assert!(!one_version.contains("several at a time"), "{one_version}");
    assert_eq!(one_version, few_logins);
}

#[test]
fn faults_in_refusals_are_still_found() {
    for (habit, writes) in [(Habit::StoresWhatItRefuses, 2), (Habit::ForgetsAfterTwoRefusals, 3)] {
        let (ran, cell) = explore(habit, "partial");
        ran.exits(1);
        assert_eq!(cell["counterexamples"][0]["writes"], writes, "{cell}");
        assert_eq!(cell["coverage"].to_string().contains("several at a time"), writes == 3, "{cell}");
    }
}
