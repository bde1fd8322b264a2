//! Starting a service, giving it a database, and the HTTP that real services speak.

use std::collections::HashMap;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use lostwrite::internal::{Database, Supervised, client_program};

use crate::http::{PLAIN, run, store};
use crate::mock::{reply, serve};
use crate::support::{Folder, lostwrite};

pub const SHORT: &str = "--workload short.toml --clients 2";

pub fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("short.toml", "extends = 'disjoint'\ndocuments = 12");
    folder
}

/// A `[service]` that runs `command` and ends, while a mock answers in its place.
pub fn service(folder: &Folder, command: &str, databases: &str) -> String {
    let (mut store, mark) = (store(), folder.join("ready"));
    let url = serve(move |request| match request.path.as_str() {
        "/health" => reply(if std::fs::remove_file(&mark).is_ok() { 200 } else { 503 }, ""),
        _ => store(request),
    });
    let start = format!("{command} && touch ready");
    format!(
        "http.base_url = '{url}'\n[service]\nstart = '''{start}'''\nready = '/health'\ndatabase = {databases}\n{PLAIN}"
    )
}

#[test]
fn guards_share_one_copy_of_their_service_and_a_url_starts_none() {
    let folder = folder();
    let guard = service(&folder, "echo $LOSTWRITE_DB_URL >>starts", "['sqlite', 'postgres']");
    folder.write("a.toml", &guard).write("b.toml", "extends = 'a.toml'");
    folder.run(&format!("run --guard a.toml --guard b.toml {SHORT}")).exits(0);
    assert_eq!(folder.cells().len(), 2);
    run(&folder, &guard, &serve(store()), SHORT).exits(0);
    let starts = folder.read("starts");
    assert!(starts.starts_with("sqlite:////") && starts.lines().count() == 1, "{starts}");
}

#[tokio::test]
#[ignore = "starts PostgreSQL and MySQL"]
async fn each_service_gets_an_empty_database_on_each_server() {
    let psql = client_program(Database::Postgres, "psql", &|_| ()).await.unwrap();
    let mysql = client_program(Database::Mysql, "mysql", &|_| ()).await.unwrap();
    let folder = folder();
    for name in ["a", "b"] {
        let command = format!(
            r#"echo {name} $LOSTWRITE_DB_URL >>starts; sql='CREATE TABLE t (n INT)'
            case $LOSTWRITE_DB_URL in
              postgresql://*) {psql:?} -X "$LOSTWRITE_DB_URL" -c "$sql" ;;
              *) MYSQL_PWD=$LOSTWRITE_DB_PASSWORD {mysql:?} --no-defaults -h $LOSTWRITE_DB_HOST \
                   -P $LOSTWRITE_DB_PORT -u $LOSTWRITE_DB_USER $LOSTWRITE_DB_NAME -e "$sql" ;;
            esac"#
        );
        folder.write(&format!("{name}.toml"), &service(&folder, &command, "['mysql', 'postgres']"));
    }
    folder.run(&format!("run --guard a.toml --guard b.toml --db postgres --db mysql {SHORT}")).exits(0);
    let starts = folder.read("starts");
    assert!(starts.lines().count() == 4 && !starts.contains('?'), "{starts}");
}

#[test]
fn a_form_login_keeps_cookies_for_each_client_and_may_redirect() {
    let (mut store, visitors) = (store(), Arc::new(AtomicUsize::new(0)));
    let counted = visitors.clone();
    let url = serve(move |request| {
        let cookies: HashMap<_, _> =
            request.header("cookie").split("; ").filter_map(|c| c.split_once('=')).collect();
        let token = request.header("x-csrftoken");
        match (request.method.as_str(), request.path.as_str(), request.header("x-user")) {
            ("GET", "/login", "") if cookies.is_empty() && token.is_empty() => {
                let visitor = counted.fetch_add(1, Ordering::SeqCst);
                reply(200, "<form>").with("Set-Cookie", format!("csrf={visitor}"))
            }
            _ if cookies.get("csrf") != Some(&token) => reply(403, ""),
            ("POST", "/login", "") => reply(302, "")
                .with("Location", "/home")
                .with("Set-Cookie", format!("csrf=Zq7rotated-token{token}"))
                .with("Set-Cookie", format!("session=Zq7rotated-token{token}; Path=/things")),
            (.., "/home") if cookies.get("session") == Some(&token) => store(request),
            _ => reply(302, "").with("Location", "/login"),
        }
    });
    let headers = "http.headers = { X-CSRFToken = '{{ cookies.csrf }}', X-User = '{{ home }}' }";
    let login = "[[session]]\nurl = '/login'\n[[session]]\nmethod = 'POST'\nurl = '/login'";
    let guard = format!("{headers}\n{login}\nlet.home = 'headers.location'\n{PLAIN}");
    let logged = run(&folder(), &guard, &url, &format!("{SHORT} -vv")).exits(0).says("x-csrftoken: ***");
    assert!(!logged.stderr.contains("Zq7"));
    assert!(visitors.load(Ordering::SeqCst) >= 3);
    run(&folder(), &guard.replace("headers.location", "\"other\""), &url, SHORT)
        .exits(4)
        .says("302, a redirect to \"/login\"");
    run(&folder(), &guard.replace("cookies.csrf", "cookies.other"), &url, SHORT)
        .exits(4)
        .says("a session step failed: 403");
}

#[test]
fn a_202_is_no_promise_that_the_write_is_stored() {
    let url = serve(|request| reply(if request.method == "GET" { 404 } else { 202 }, ""));
    run(&folder(), PLAIN, &url, SHORT).exits(3);
    let guard = PLAIN.replace("[read]", "ok_if = 'status == 202'\n[read]");
    run(&folder(), &guard, &url, SHORT).exits(2).says("without their acknowledged write");
}

#[test]
fn a_request_is_sent_again_after_a_429_and_not_before_it_may() {
    let (mut store, mut count, mut refused) = (store(), 0, HashMap::new());
    let url = serve(move |request| {
        let key = (request.path.clone(), request.text.clone());
        count += 1;
        match refused.remove(&key) {
            Some(allowed) if Instant::now() < allowed && request.method == "PATCH" => reply(500, "too soon"),
            None if count % 40 == 1 => {
                refused.insert(key, Instant::now() + Duration::from_millis(100));
                reply(429, "").with("Retry-After", "0.1")
            }
            _ => store(request),
        }
    });
    let folder = folder();
    run(&folder, PLAIN, &url, &format!("{SHORT} --param timeout=2m")).exits(0);
    assert!(!folder.read(folder.saved(&folder.cells()[0]["history"])).contains("\"error\""));
}

#[test]
fn a_gzipped_reply_is_read_though_none_was_asked_for() {
    // `{"data":"zipped"}` as one stored block, with its checksum and its length.
    let mut zipped = vec![0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3, 1, 17, 0, 0xee, 0xff];
    zipped.extend(br#"{"data":"zipped"}"#.iter().chain(&0x8e2cc5ae_u32.to_le_bytes()).chain(&[17, 0, 0, 0]));
    let url = serve(move |request| {
        assert_eq!(request.header("accept-encoding"), "identity");
        reply(400, "").with("Content-Encoding", "gzip").with_bytes(zipped.clone())
    });
    run(&folder(), PLAIN, &url, SHORT).exits(4).says(r#"400 {"data":"zipped"}"#);
}

#[test]
fn a_weak_etag_that_never_matches_is_named_and_one_that_does_is_fine() {
    let guard = PLAIN.replace("[read]", "headers.If-Match = 'W/\"1\"'\n[read]");
    let (guard, folder) = (format!("attempts = 'unlimited'\n{guard}"), folder());
    let url = serve(|request| reply(if request.method == "GET" { 404 } else { 412 }, ""));
    run(&folder, &guard, &url, SHORT).exits(3);
    assert!(folder.read(folder.saved(&folder.cells()[0]["history"])).contains("weak ETag"));
    let (mut store, mut count) = (store(), 0);
    let url = serve(move |request| {
        count += usize::from(request.method == "PATCH");
        if request.method == "PATCH" && count % 3 != 1 { reply(412, "") } else { store(request) }
    });
    run(&folder, &guard, &url, SHORT).exits(0);
}

#[test]
fn plain_http_needs_no_ca_bundle() {
    let folder = folder();
    folder.write("guard.toml", PLAIN).write("none/empty", "");
    let mut command = folder.command(&format!("run --guard guard.toml --db {} {SHORT}", serve(store())));
    let ran = command.env("SSL_CERT_FILE", "none/empty").env("SSL_CERT_DIR", "none").output().unwrap();
    crate::support::Ran::from(ran).exits(0);
}

#[test]
#[ignore = "needs Python and OpenSSL"]
fn a_custom_ca_is_trusted_and_another_is_not() {
    let folder = Folder::new();
    let certificates = "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=ours -keyout ours.key -out ours.pem && $new -subj /CN=other -keyout other.key -out other.pem &&
        $new -subj /CN=service -CA ours.pem -CAkey ours.key -keyout key.pem -out service.pem \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let made =
        std::process::Command::new("sh").args(["-c", certificates]).current_dir(folder.path()).output();
    crate::support::Ran::from(made.unwrap()).exits(0);
    let guard = r#"model = "counter"
        http = { base_url = "https://127.0.0.1:{{ port }}", ca = "ours.pem" }
        service.start = "exec python3 tls.py $PORT service.pem key.pem"
        write = { method = "POST", url = "/{{ id }}", body = "{{ amount }}" }
        read = { url = "/{{ id }}", document = "body" }"#;
    folder.write("tls.py", include_str!("../services/tls.py")).write("guard.toml", guard);
    folder.write("short.toml", "extends = 'counter'\ndocuments = 6\nbursts = 0\nneeds = []");
    folder.run(&format!("run --guard guard.toml {SHORT}")).exits(0);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let command = format!("exec python3 tls.py {port} service.pem key.pem");
    let _server = Supervised::shell(&command, folder.path(), &folder.join("log")).unwrap();
    crate::support::eventually(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    let other = guard.replace("ours.pem", "other.pem");
    run(&folder, &other, &format!("https://127.0.0.1:{port}"), SHORT).exits(4).says("certificate");
    folder.write("guard.toml", &guard.replace("ours.pem", "tls.py"));
    folder.run(&format!("run --guard guard.toml {SHORT}")).exits(2).says("line 2").says("no certificate");
}

#[test]
fn final_reads_outlast_a_run_of_errors() {
    let (mut store, mut reads) = (store(), HashMap::<String, usize>::new());
    let url = serve(move |request| {
        let is_probe = reads.len() < 2;
        let count = reads.entry(request.path.clone()).or_default();
        *count += usize::from(request.method == "GET");
        if request.method == "GET" && *count <= 5 && !is_probe { reply(503, "") } else { store(request) }
    });
    let folder = Folder::new();
    folder.write("short.toml", "extends = 'disjoint'\ndocuments = 6\nwrite_share = 1.0\nneeds = []");
    run(&folder, PLAIN, &url, SHORT).exits(0);
}

#[test]
fn a_failure_replays_from_any_folder_and_in_a_moved_project() {
    let (folder, elsewhere) = (Folder::new(), Folder::new());
    let guard = service(&folder, "cat needed", "[]")
        .replace("{{ id }}\"\nbody", "{{ id }}\"\nheaders.X-Time = \"{{ ts }}\"\nbody")
        .replace("touch ready", "touch ../../ready");
    // It acknowledges each add, and keeps only whether there was one.
    let program = r#"while read -r line; do
        doc=${line#*\"doc\":\"}; doc=${doc%%\"*}; n=0; [ -e "$doc" ] && n=1
        case $line in *'"add"'*) : >"$doc" ;; esac
        echo "{\"type\":\"ok\",\"value\":$n}"; done"#;
    folder
        .write("old/guards/mine.toml", &guard)
        .write("old/guards/needed", "")
        .write("old/lossy.sh", program);
    folder.write("old/few.toml", "extends = 'counter'\ndocuments = 4\nbursts = 0\nneeds = []");
    for (out, subject) in [
        ("a", "--guard guards/mine.toml --workload same-keys"),
        ("b", "--exec 'sh lossy.sh' --workload few.toml"),
    ] {
        lostwrite(&folder.join("old"), &format!("run {subject} --clients 4 --seed 1 --out {out}")).exits(1);
        elsewhere.write("copy.json", &folder.read(format!("old/{out}/cells/1/counterexample-1.json")));
        elsewhere.run("replay copy.json").exits(1);
    }
    std::fs::rename(folder.join("old"), folder.join("new")).unwrap();
    for out in ["a", "b"] {
        elsewhere
            .run(&format!("replay {}/cells/1/counterexample-1.json", folder.join("new").join(out).display()))
            .exits(1);
    }
}
