//! `init openapi` and `init curl`.

use std::collections::HashMap;

use lostwrite::internal::merge;
use serde_json::{Value, json};

use crate::mock::{reply, serve};
use crate::support::{Folder, Ran};

const LIBRARY: &str = include_str!("../fixtures/library-openapi.yaml");
const TOKEN: &str = "zq71madeup0token";

/// The service that `LIBRARY` describes. It answers one request at a time, so it loses nothing.
fn library() -> String {
    let (mut books, mut made) = (HashMap::<String, Value>::new(), 0);
    serve(move |request| {
        let path = request.path.trim_start_matches("/v2");
        match (request.method.as_str(), books.get_mut(path.trim_end_matches("/lend"))) {
            _ if path == "/openapi.yaml" => reply(200, LIBRARY),
            _ if path == "/login" && request.json()["password"] == "zq72madeup" => {
                reply(200, json!({"access_token": TOKEN}))
            }
            _ if request.header("authorization") != format!("Bearer {TOKEN}") => reply(401, "{}"),
            ("GET", Some(book)) => reply(200, book),
            ("PATCH", Some(book)) => {
                merge(book, &request.json());
                reply(200, book)
            }
            ("POST", Some(book)) => {
                book["copies"] = (book["copies"].as_i64().unwrap_or(0)
                    + request.json()["copies"].as_i64().unwrap())
                .into();
                reply(200, book)
            }
            ("DELETE", Some(_)) => reply(200, books.remove(path).unwrap()),
            ("POST", None) if path == "/shelves" => reply(201, request.json()),
            ("POST", None) if path.ends_with("/books") => {
                made += 1;
                books.insert(format!("{path}/{made}"), request.json());
                reply(201, json!({"id": made}))
            }
            _ => reply(404, "{}"),
        }
    })
}

fn run_logged_in(folder: &Folder, arguments: &str) -> Ran {
    let variables = [("API_USER", "ci"), ("API_PASSWORD", "zq72madeup"), ("API_TOKEN", TOKEN)];
    folder.command(arguments).envs(variables).output().unwrap().into()
}

#[test]
fn an_openapi_file_gives_a_suite_that_runs_and_names_its_gaps() {
    let folder = Folder::new();
    folder
        .run(&format!("init openapi {}/openapi.yaml", library()))
        .exits(0)
        .says("In reviews.toml, fill in the_book_id")
        .says("/webhooks/{id}: it could make the service call out")
        .says("schemas.example.invalid/book.json: it is on another host")
        .says("API_PASSWORD, API_USER");
    let books = folder.read("shelves-books.toml");
    let actions: Vec<_> =
        books.lines().filter_map(|line| line.strip_prefix("[action.")?.strip_suffix(']')).collect();
    assert_eq!(actions, ["title", "state", "due", "labels", "lend", "delete"], "{books}");
    for part in [
        r#"let.parent1 = "body.slug""#,
        "9780000000002",
        "`cover_url` could make the service call out",
        "/notify: it could",
    ] {
        assert!(books.contains(part), "no {part} in {books}");
    }
    run_logged_in(&folder, "run suite.toml")
        .exits(2)
        .says("reviews.toml has gaps")
        .says("the_book_id: the id of something else");
    let verdicts: Vec<_> = folder.cells().iter().map(|cell| cell["verdict"].clone()).collect();
    assert_eq!(verdicts, ["pass", "inconclusive"]);
}

#[test]
fn the_host_in_a_file_is_never_written_to_unasked() {
    let folder = Folder::new();
    folder.write("api.yaml", &format!("\u{feff}{}", LIBRARY.replace('\n', "\r\n")));
    folder.run("init openapi api.yaml").exits(0).says("Say where a test copy");
    assert!(!folder.read("service.toml").contains("live.example"));
    folder.run("init openapi api.yaml").exits(2).says("overwrites nothing");
}

#[test]
fn swagger_with_its_schemas_in_another_file_gives_the_same_kind_of_draft() {
    let pet = json!({"$ref": "parts/pet.json"});
    let spec = json!({"swagger": "2.0", "basePath": "/api/v1", "security": [{"key": []}],
        "securityDefinitions": {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}},
        "paths": {"/pets/{name}": {
            "get": {"responses": {"200": {"schema": pet}}},
            "put": {"parameters": [{"in": "body", "name": "pet", "schema": pet}, {"in": "header", "name": "If-Match"}]}}}});
    let folder = Folder::new();
    folder.write("api.json", &spec.to_string());
    folder.write(
        "parts/pet.json",
        r#"{"properties": {"age": {"type": "integer"}, "friend": {"$ref": "pet.json"}}}"#,
    );
    folder.run("init openapi api.json --start ./serve --db mysql").exits(0).says("API_TOKEN");
    let (pets, service) = (folder.read("pets.toml"), folder.read("service.toml"));
    assert!(
        pets.contains(r#""/api/v1/pets/{{ id }}""#)
            && pets.contains("[[action.age]]")
            && pets.contains("headers.etag"),
        "{pets}"
    );
    assert!(
        service.contains(r#"headers.X-Key = "{{ env.API_TOKEN }}""#)
            && service.contains(r#"database = "mysql""#),
        "{service}"
    );
}

#[test]
fn what_is_no_openapi_file_is_refused_with_the_cause() {
    let folder = Folder::new();
    for (text, cause) in [
        ("{\"openapi\": \"3.0.0\",\n\"paths\": }", "line 2"),
        ("openapi: 3.0.0\npaths:\n  - [", "line"),
        ("name: mine", "not an OpenAPI file"),
        (
            "openapi: 3.0.0\npaths: { /a: 7, '/a/{id}': { get: 1, $ref: '#/paths/~1a~1{id}' } }",
            "no resource to test",
        ),
    ] {
        folder.write("api.yaml", text).run("init openapi api.yaml").exits(2).says("api.yaml").says(cause);
    }
}

#[test]
fn curl_commands_give_a_guard_that_runs_and_holds_no_secret() {
    let (folder, url) = (Folder::new(), library());
    let login = format!("-H 'Authorization: Bearer {TOKEN}'");
    let pasted = format!(
        r#"$ curl -sX POST {url}/shelves/top/books {login} \
    -H 'Content-Type: application/json' -d '{{"title": "{{{{ Emma }}}}"}}'
{{"id": 17}}
$ curl {login} {url}/shelves/top/books/17 | jq .
$ curl '{url}/shelves/top/books/17' -X 'PATCH' {login} -H 'sec-fetch-mode: cors' --data-raw $'{{"note": "it\'s"}}'
$ curl {login} --json '{{"copies": 17}}' {url}/shelves/top/books/17/lend
"#
    );
    let commands = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&commands, pasted).unwrap();
    Ran::from(folder.command("init curl").stdin(commands.reopen().unwrap()).output().unwrap())
        .exits(0)
        .says("API_TOKEN");
    folder.assert_nowhere(&[TOKEN, "sec-fetch"]);
    let guard = folder.read("curl.toml");
    assert!(
        guard.contains("[action.note]")
            && guard.contains("/books/{{ key }}/lend")
            && guard.contains(r#""copies": 17"#),
        "{guard}"
    );
    run_logged_in(&folder, "run --guard curl.toml").exits(0);
}

#[test]
fn curl_secrets_of_any_type_are_moved_and_own_headers_stay() {
    let folder = Folder::new();
    let body = r#"{"password": 90817263, "credentials": {"value": "plainwords"}, "count": 55443322}"#;
    let pasted = format!(
        "curl -d '{{}}' localhost:1/a\ncurl localhost:1/a/1\ncurl -H 'Host-Id: 7' -d '{body}' localhost:1/a/1/b"
    );
    folder.write("pasted.sh", &pasted).run("init curl pasted.sh").exits(0);
    let guard = folder.read("curl.toml");
    let kept = ["90817263", "plainwords", "55443322", "Host-Id", "env.API_PASSWORD | int"]
        .map(|text| guard.contains(text));
    assert_eq!(kept, [false, false, true, true, true], "{guard}");
}

#[test]
fn curl_commands_that_cannot_be_used_are_refused_by_line() {
    let folder = Folder::new();
    for (last, cause) in [
        ("curl -X PUT localhost:1/a/1 -d @body.json", "line 3: the body is in a file"),
        ("curl -X PUT localhost:2/a/1", "line 3: all commands must go to one host"),
        ("curl -F x=1 localhost:1/a/1", "line 3: the option -F"),
        ("curl -d 'open localhost:1/a/1", "line 3: a quote is never closed"),
        ("", "needs a POST or PUT"),
    ] {
        folder.write("pasted.sh", &format!("curl -d '{{}}' localhost:1/a\ncurl localhost:1/a/1\n{last}"));
        folder.run("init curl pasted.sh").exits(2).says("pasted.sh").says(cause);
    }
}
