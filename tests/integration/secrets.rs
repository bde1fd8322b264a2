//! No secret is printed or saved, and masking spoils nothing else.

use serde_json::json;

use crate::http::{PLAIN, run, store};
use crate::mock::{reply, serve};
use crate::services::{SHORT, folder, service};
use crate::support::{Folder, Ran};

/// It is not in any file of the folder, and every spelling of it keeps `Zq8`.
const SECRET: &str = "Zq8/made\"up<1>";

fn run_with(folder: &Folder, variables: &[(&str, &str)], arguments: &str) -> Ran {
    let ran = Ran::from(folder.command(arguments).envs(variables.iter().copied()).output().unwrap());
    folder.write("printed", &format!("{}{}", ran.stdout, ran.stderr));
    ran
}

#[test]
fn a_service_that_echoes_its_environment_leaks_nothing_even_in_a_failure() {
    let (mut store, mut writes) = (store(), 0);
    let url = serve(move |request| {
        writes += usize::from(request.method == "PATCH");
        match (request.method.as_str(), writes % 5) {
            ("PATCH", 3) => reply(500, json!({"cause": json!({"billing refused": SECRET}).to_string()})),
            ("PATCH", 4) => reply(200, "<p>billing took Zq8&#x2F;made&quot;up&lt;1&gt;</p>"),
            ("GET", 2) => reply(200, json!({"data": {"left over": format!("a key, {SECRET}")}})),
            _ => store(request),
        }
    });
    let folder = folder();
    folder.write("guard.toml", PLAIN);
    let arguments = format!("run -vv --guard guard.toml --db {url} {SHORT}");
    run_with(&folder, &[("BILLING_KEY", SECRET)], &arguments)
        .exits(1)
        .says("billing refused")
        .says("sent PATCH /things/");
    assert!(folder.read(folder.saved(&folder.cells()[0]["history"])).contains("a key, ***"));
    folder.assert_nowhere(&["Zq8"]).run("report reports/latest").exits(1);
}

#[test]
fn logs_and_crashes_keep_all_but_the_secret() {
    let variables = [("CACHE", "redis://:Zq8cache@cache/0"), ("SMTP_PASS", "swordfish"), ("ODD", "Zq8odd")];
    let folder = folder();
    let say = r#"echo "using $CACHE and $SMTP_PASS" --api-key "$ODD""#;
    folder.write("guard.toml", &service(&folder, say, "[]"));
    run_with(&folder, &variables, &format!("run -v --guard guard.toml {SHORT}"))
        .exits(0)
        .says("started /bin/sh");
    assert_eq!(
        folder.read("reports/latest/cells/1/service.log"),
        "using redis://:***@cache/0 and *** --api-key ***\n"
    );
    run_with(&folder, &variables, &format!("run --exec '{say} >&2' {SHORT}"))
        .exits(4)
        .says("@cache/0 and ***");
    folder.assert_nowhere(&["Zq8", "swordfish"]);
}

#[test]
fn a_password_that_is_also_a_word_of_ours_changes_nothing() {
    let variables =
        [("A_PASSWORD", "stale-value"), ("B_TOKEN", "1"), ("C_SECRET", "value"), ("D_PASS", "sqlite")];
    let folder = Folder::new();
    run_with(&folder, &variables, "run --guard unguarded --workload same-keys --seed 1")
        .exits(1)
        .says("stale-value");
    let cell = &folder.cells()[0];
    assert!(!folder.read("reports/latest/summary.json").contains("***"));
    run_with(&folder, &variables, &format!("check {}", folder.saved(&cell["history"]))).exits(1);
    run_with(&folder, &variables, &format!("replay {}", folder.saved(&cell["counterexamples"][0]["file"])))
        .exits(1);
}

#[test]
fn a_guard_that_spells_out_a_secret_is_refused_and_not_quoted() {
    for line in [
        "http.headers.X-Access-Key = 'Zq8madeup'",
        "http.headers.Authorization = 'Basic {{ \"me:Zq8madeup\" | base64 }}'",
        "http.headers.Authorization = '{% include \"login\" %}'\ntemplates.login = 'Token Zq8madeup'",
        "params.clientSecret = 'Zq8madeup'",
        "session.url = '/login?user=me&sig=Zq8madeup'",
        "session = { url = '/login', body = '{\"refresh_token\": \"Zq8madeup\"}' }",
        "service.start = 'MAIL_KEY=Zq8madeup ./serve'",
        "service.start = './serve --dsn app:Zq8madeup@tcp(db)/shop'",
    ] {
        let ran = run(&folder(), &format!("{line}\n{PLAIN}"), &serve(store()), SHORT);
        assert!(!ran.exits(2).says("line 1").says("holds a secret").stderr.contains("Zq8"), "{line}");
    }
}

#[test]
fn a_guard_that_only_seems_to_hold_one_runs() {
    let lines = r#"# It was API_KEY=Zq8madeup until May.
        params = { token = "version", sort_key = "a1b2c3d4" }
        templates.login = "Bearer {{ env.API_TOKEN }}"
        http.headers = { Authorization = '{% include "login" %}', Idempotency-Key = "a1b2c3d4" }
        session = { url = "/login?token=next", ok_if = "status == 404", body = '{"key": "user-1234"}' }"#;
    let folder = folder();
    run(&folder, &format!("{lines}\n{PLAIN}"), &serve(store()), SHORT).exits(0);
    folder.write("guard.toml", "").assert_nowhere(&["Zq8"]);
}
