//! HTTP guards, against mocks in the shapes of real services.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lostwrite::internal::{leaves, merge};
use serde_json::{Value, json};

use crate::mock::{Request, Response, reply, serve};
use crate::support::{Folder, Ran, json_lines};

pub const PLAIN: &str = r#"
[[write]]
method = "PATCH"
url = "/things/{{ id }}"
body = "{{ patch }}"
[read]
url = "/things/{{ id }}"
document = "body.data"
"#;

const TOKEN: &str = "s3cr3t/t0ken+x";

pub fn run(folder: &Folder, guard: &str, url: &str, options: &str) -> Ran {
    folder.write("guard.toml", guard);
    let mut command = folder.command(&format!("run --guard guard.toml --db {url} --seed 1 {options}"));
    command.env("API_TOKEN", TOKEN).output().unwrap().into()
}

fn example(name: &str) -> String {
    std::fs::read_to_string(format!("{}/examples/http/{name}.toml", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Merges patches as they arrive.
pub fn store() -> impl FnMut(Request) -> Response {
    let mut things: HashMap<String, Value> = HashMap::new();
    move |request| match (request.method.as_str(), things.get(&request.path)) {
        ("GET", Some(thing)) => reply(200, json!({"data": thing})),
        ("GET", None) => reply(404, ""),
        _ => {
            merge(things.entry(request.path.clone()).or_default(), &request.json());
            reply(204, "")
        }
    }
}

/// The store, except that every seventh request of this method gets `odd`, after taking effect.
fn sometimes(method: &'static str, odd: fn() -> Response) -> String {
    let (mut store, mut count) = (store(), 0);
    serve(move |request| {
        let is_counted = request.method == method;
        count += usize::from(is_counted);
        let usual = store(request);
        if is_counted && count % 7 == 0 { odd() } else { usual }
    })
}

fn count(folder: &Folder, outcome: &str) -> usize {
    let history = json_lines(&folder.read(folder.saved(&folder.cells()[0]["history"])));
    history.iter().filter(|line| line["type"] == outcome).count()
}

fn ditto() -> String {
    let mut things: HashMap<String, (u32, Value)> = HashMap::new();
    serve(move |request| {
        assert!(request.path.starts_with("/api/2/things/lostwrite:"));
        let (revision, thing) = things.entry(request.path.clone()).or_default();
        let etag = format!("\"rev:{revision}\"");
        match request.method.as_str() {
            "GET" => return reply(200, thing).with("ETag", etag),
            "PATCH" if request.header("content-type") != "application/merge-patch+json" => {
                return reply(415, "");
            }
            "PATCH" if request.header("if-match") != etag => return reply(412, "{}"),
            _ => merge(thing, &request.json()),
        }
        *revision += 1;
        reply(204, "")
    })
}

#[test]
fn the_shape_of_ditto_fits() {
    run(&Folder::new(), &example("ditto"), &ditto(), "--workload disjoint --param settle=0").exits(0);
}

fn couchdb(checks_revision: bool) -> String {
    let mut docs: HashMap<String, Value> = HashMap::new();
    serve(move |request| match (request.method.as_str(), docs.get(&request.path)) {
        ("GET", Some(doc)) => reply(200, doc),
        ("PUT", Some(doc)) if checks_revision && doc["_rev"] != request.json()["_rev"] => {
            reply(409, json!({"error": "conflict"}))
        }
        _ => {
            let mut doc = serde_json::from_str(&request.text).unwrap_or(json!({}));
            merge(&mut doc, &json!({"_id": request.path, "_rev": format!("{:x}", rand::random::<u64>())}));
            docs.insert(request.path, doc);
            reply(201, json!({"ok": true}))
        }
    })
}

#[test]
fn the_shape_of_couchdb_fits_and_an_ignored_revision_is_caught() {
    run(&Folder::new(), &example("couchdb"), &couchdb(true), "--workload disjoint").exits(0);
    run(&Folder::new(), &example("couchdb"), &couchdb(false), "--workload disjoint")
        .exits(1)
        .says("lost-key");
}

/// With a login, ids of its own, a token for each device, and reads in another shape.
fn thingsboard(compares: bool) -> String {
    let mut devices: Vec<BTreeMap<String, (i64, Value)>> = Vec::new();
    serve(move |request| {
        let parts: Vec<&str> = request.path.split(['/', '?']).skip(2).collect();
        let number = |id: &str| id.rsplit('-').next().unwrap().parse::<usize>().unwrap();
        match parts[..] {
            ["auth", "login"] if request.json()["password"] == TOKEN => {
                reply(200, json!({"token": "jwt-0123456789"}))
            }
            ["v1", token, "telemetry"] => {
                let body = request.json();
                let ts = body["ts"].as_i64().filter(|ts| ts.ilog10() == 12).unwrap();
                for leaf in leaves(&body["values"]) {
                    let stored = devices[number(token)].entry(leaf.parts.join(".")).or_default();
                    if !compares || stored.0 < ts {
                        *stored = (ts, leaf.value.clone());
                    }
                }
                reply(200, "")
            }
            _ if request.header("x-authorization") != "Bearer jwt-0123456789" => reply(401, "{}"),
            ["device"] => {
                devices.push(BTreeMap::new());
                reply(200, json!({"id": {"id": format!("device-{}", devices.len() - 1)}}))
            }
            ["device", id, "credentials"] => {
                reply(200, json!({"credentialsId": format!("key-{}", number(id))}))
            }
            ["plugins", "telemetry", "DEVICE", id, ..] => {
                let latest = devices[number(id)].iter();
                reply(
                    200,
                    latest
                        .map(|(key, (ts, value))| (key, json!([{"ts": ts, "value": value}])))
                        .collect::<Value>(),
                )
            }
            _ => reply(404, ""),
        }
    })
}

#[test]
fn the_shape_of_thingsboard_fits_and_an_uncompared_timestamp_is_caught() {
    let (folder, options) =
        (Folder::new(), "--workload same-keys --workload sub-millisecond --param settle=0");
    run(&folder, &example("thingsboard"), &thingsboard(true), options)
        .exits(0)
        .says("sub-millisecond is left out");
    run(&folder, &example("thingsboard"), &thingsboard(false), options).exits(1).says("stale-value");
    folder.assert_nowhere(&[TOKEN, "jwt-0123456789"]);
}

#[test]
fn a_refused_first_write_shows_the_request_and_the_reply_without_secrets() {
    let echo = serve(|request| reply(401, format!("no such login: {}", request.header("authorization"))));
    let guard = format!(
        "[http]\nheaders.Authorization = \"Basic {{{{ ('me:' ~ env.API_TOKEN) | base64 }}}}\"\n{PLAIN}"
    );
    let folder = Folder::new();
    let ran = run(&folder, &guard, &echo, "")
        .exits(4)
        .says("PATCH /things/")
        .says("401 \"no such login: Basic ***");
    folder.write("stdout", &ran.stdout).assert_nowhere(&[TOKEN, "bWU6czNjcjN0L3Qwa2VuK3g"]);
}

#[test]
fn a_secret_may_not_be_written_into_a_guard() {
    for line in ["headers.Authorization = 'Bearer hunter22'", "base_url = 'http://me:hunter22@localhost'"] {
        let ran = run(&Folder::new(), &format!("[http]\n{line}\n{PLAIN}"), &serve(store()), "");
        assert!(!ran.exits(2).says("line 2").says("environment").stderr.contains("hunter22"));
    }
}

#[test]
fn a_service_that_stores_nothing_is_one_set_up_error() {
    let url = serve(|_| reply(200, json!({"data": {}})));
    run(&Folder::new(), PLAIN, &url, "").exits(2).says("3 fresh documents in a row").says("settle");
}

#[test]
fn settle_waits_for_a_service_that_stores_late() {
    let (mut store, mut queue) = (store(), Vec::<(std::time::Instant, Request)>::new());
    let url = serve(move |request| {
        queue
            .extract_if(.., |(sent, _)| sent.elapsed().as_millis() >= 10)
            .for_each(|(_, late)| drop(store(late)));
        if request.method == "GET" {
            return store(request);
        }
        queue.push((std::time::Instant::now(), request));
        reply(202, "")
    });
    run(&Folder::new(), PLAIN, &url, "--workload disjoint --param settle=10ms").exits(0);
}

#[test]
fn fields_that_the_service_adds_are_named_and_can_be_ignored() {
    let mut store = store();
    let url = serve(move |mut request| {
        request.text = request.text.replacen('{', r#"{"meta":{"by":"me"},"#, 1);
        store(request)
    });
    run(&Folder::new(), PLAIN, &url, "").exits(2).says(r#"ignore = ["meta.by"]"#);
    run(&Folder::new(), &format!("{PLAIN}ignore = ['meta.by']"), &url, "--workload disjoint").exits(0);
}

#[test]
fn conflicts_alone_are_inconclusive() {
    let url = serve(|request| reply(if request.method == "GET" { 404 } else { 409 }, ""));
    run(&Folder::new(), PLAIN, &url, "--workload disjoint").exits(3);
}

#[test]
fn replies_that_say_nothing_of_the_outcome_are_info() {
    let odd: [(_, fn() -> _); 5] = [
        ("PATCH", || reply(503, "")),
        ("PATCH", || reply(307, "").with("Location", "/elsewhere")),
        ("GET", || reply(200, "<h1>Back soon</h1>")),
        ("GET", || reply(200, "")),
        ("GET", || reply(200, format!("{{\"data\":{}1{}}}", "{\"a\":".repeat(110), "}".repeat(110)))),
    ];
    for (method, response) in odd {
        let folder = Folder::new();
        let ran = run(&folder, PLAIN, &sometimes(method, response), "--workload disjoint --clients 2");
        assert!(matches!(ran.code, Some(0 | 3)), "{}{}", ran.stdout, ran.stderr);
        assert!(count(&folder, "info") > 10 && count(&folder, "fail") == 0);
    }
}

#[test]
fn a_file_can_say_that_a_5xx_had_no_effect_and_is_held_to_it() {
    let guard = PLAIN.replace("[read]", "fail_if = 'status == 503'\n[read]");
    let url = sometimes("PATCH", || reply(503, ""));
    run(&Folder::new(), &guard, &url, "--workload disjoint").exits(1).says("failed-write-visible");
}

#[test]
fn an_endless_reply_is_refused() {
    let url = serve(|_| reply(200, "x".repeat(5 << 20)));
    run(&Folder::new(), PLAIN, &url, "").exits(4).says("the reply is over");
}

#[test]
fn a_client_logs_in_again_when_its_session_expires() {
    let (mut store, logins) = (store(), Arc::new(AtomicUsize::new(0)));
    let (counted, mut uses) = (logins.clone(), HashMap::<String, usize>::new());
    let url = serve(move |request| {
        if request.path == "/login" {
            assert_eq!(request.text, "user=me&password=s3cr3t%2Ft0ken%2Bx");
            return reply(200, "")
                .with("Set-Cookie", format!("session={}; Path=/", counted.fetch_add(1, Ordering::SeqCst)));
        }
        let used = uses.entry(request.header("cookie").to_owned()).or_default();
        *used += 1;
        if *used > 40 { reply(401, "") } else { store(request) }
    });
    let guard = PLAIN.replace("url =", "headers.Cookie = '{{ cookie }}'\nurl =")
        + r#"[[session]]
        method = "POST"
        url = "/login"
        headers.Content-Type = "application/x-www-form-urlencoded"
        body = "user=me&password={{ env.API_TOKEN }}"
        let.cookie = "headers['set-cookie'] | split(';') | first""#;
    run(&Folder::new(), &guard, &url, "--workload disjoint --clients 4").exits(0);
    assert!(logins.load(Ordering::SeqCst) > 8);
}

#[test]
fn values_are_encoded_for_the_url_and_the_header_that_they_land_in() {
    let mut store = store();
    let url = serve(move |mut request| {
        if let Some((path, query)) = request.path.clone().split_once("?patch=") {
            let decoded = percent_encoding::percent_decode_str(query).decode_utf8().unwrap();
            assert_eq!(decoded, request.text);
            assert_eq!(request.header("x-note"), "a%0D%0Ab: c");
            request.path = path.to_owned();
        }
        store(request)
    });
    let guard = PLAIN.replacen(
        "{{ id }}\"",
        "{{ id }}?patch={{ patch }}\"\nheaders.X-Note = '{{ \"a\\r\\nb: c\" }}'",
        1,
    );
    let folder = Folder::new();
    folder.write("odd.toml", "extends = 'values'\nkey_sets = 'disjoint'");
    run(&folder, &guard, &url, "--workload odd.toml").exits(0);
    assert_eq!(count(&folder, "info") + count(&folder, "fail"), 0);
}

#[test]
fn a_service_that_cannot_start_is_quoted() {
    let folder = Folder::new();
    folder.write("guard.toml", &format!("[service]\nstart = 'echo no port $PORT for me; exit 3'\n{PLAIN}"));
    folder.run("run --guard guard.toml").exits(4).says("cannot start the service").says("for me");
}
