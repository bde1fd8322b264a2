//! The user's own tables, types and servers.

use lostwrite::internal::{Database, Request, Server};
use sqlx::Connection;

use crate::support::Folder;

/// Every type in a column of its own, behind one timestamp.
const COLUMNS: &str = r#"
id = "uuid"
time_unit = "s"
defaults = { level = 0 }
sample = "sample.json"

[templates]
types.sqlite = "id TEXT PRIMARY KEY, owner TEXT, seen TEXT, tags TEXT, at TEXT, powered INTEGER NOT NULL DEFAULT 0"
types.mysql = "id CHAR(36) PRIMARY KEY, owner CHAR(36), seen DATETIME, tags JSON, at DATETIME, powered BOOLEAN NOT NULL DEFAULT FALSE"
types.postgres = "id uuid PRIMARY KEY, owner uuid, seen timestamptz, tags jsonb, at timestamp, powered bool NOT NULL DEFAULT false"
as_uuid.sql = " {# nothing #}"
as_uuid.postgres = "::uuid"

[[setup]]
run = 'CREATE TABLE fan ({% include "types" %}, label VARCHAR(8), level SMALLINT NOT NULL DEFAULT 0, price DECIMAL(8, 2), heat REAL)'

[[create]]
run = "INSERT INTO fan (id) VALUES ({{ id }})"

[[write]]
run = """
UPDATE fan SET label = COALESCE({{ new.label }}, label), level = COALESCE({{ new.level }}, level),
  price = COALESCE({{ new.price }}, price), heat = COALESCE({{ new.heat }}, heat), powered = COALESCE({{ new.powered }}, powered),
  owner = COALESCE({{ new.owner }}{% include "as_uuid" %}, owner), seen = COALESCE({{ new.seen | datetime }}, seen),
  tags = COALESCE({{ new.tags }}, tags), at = {{ ts | datetime }}
WHERE id = {{ id }} AND (at IS NULL OR at < {{ ts | datetime }})"""

[read]
run = "SELECT label, level, price, heat, powered, owner, seen, tags FROM fan WHERE id = {{ id }}"
document = "row"
"#;

const SAMPLE: &str = r#"{"label": "kitchen", "level": 3, "price": 9.5, "heat": 0.5, "powered": true, "tags": ["a"],
    "owner": "0b5c9a52-7c0e-4c53-9d0c-5a1f6f1f2a10", "seen": "2024-05-01T10:00:00Z"}"#;

fn typed_columns_read_back_as_they_were_sent(db: &str) {
    let folder = Folder::new();
    folder.write("fan.toml", COLUMNS).write("sample.json", SAMPLE);
    folder.write("odd.toml", "extends = 'values'\nkey_sets = 'all'");
    let run = |workloads: &str| folder.run(&format!("run --guard fan.toml --db {db} {workloads}"));
    let ran =
        run("--workload whole-document --workload odd.toml --workload sub-millisecond --workload deletes");
    ran.exits(0).says("sub-millisecond is left out").says("deletes is left out");
    assert!(!folder.read("reports/latest/cells/1/history.jsonl").contains("\"error\""));
    run("--workload disjoint").exits(1).says("lost-key");
    let counterexample = folder.saved(&folder.cells()[0]["counterexamples"][0]["file"]);
    std::fs::remove_file(folder.join("sample.json")).unwrap();
    folder.run(&format!("replay {counterexample}")).exits(1).says("lost-key");
}

#[test]
fn typed_columns_on_sqlite() {
    typed_columns_read_back_as_they_were_sent("sqlite");
}

#[test]
#[ignore = "needs PostgreSQL and MySQL"]
fn typed_columns_on_servers() {
    typed_columns_read_back_as_they_were_sent("postgres");
    typed_columns_read_back_as_they_were_sent("mysql");
}

#[test]
fn the_first_write_says_what_the_file_lacks() {
    for (from, to, code, words) in [
        ("SELECT label", "SELECT id, label", 2, r#"ignore = ["id"]"#),
        ("UPDATE fan", "UPDATE fun", 4, "no such table: fun"),
        ("(at IS NULL OR at", "(at", 2, "3 fresh documents in a row"),
    ] {
        let folder = Folder::new();
        folder.write("fan.toml", &COLUMNS.replace(from, to)).write("sample.json", SAMPLE);
        folder.run("run --guard fan.toml").exits(code).says(words);
    }
}

const EXISTING: &str = r#"
model = "counter"
id = "integer"
existing_tables = true
attempts = "unlimited"
begin = "BEGIN"
session.run = "CREATE TEMP TABLE scratch (n)"
create.run = "INSERT INTO product VALUES ({{ id }}, 0)"
cleanup.run = "DELETE FROM product WHERE id = {{ id }}"
read = { run = "SELECT stock FROM product WHERE id = {{ id }}", document = "row.stock" }

[[write]]
run = "SELECT stock, (SELECT count(*) FROM scratch) FROM product WHERE id = {{ id }}"
saw = "row.stock"

[[write]]
run = "UPDATE product SET stock = {{ row.stock + amount }} WHERE id = {{ id }}"
"#;

#[tokio::test]
async fn existing_tables_are_left_as_they_were_found() {
    let folder = Folder::new();
    let url = format!("sqlite://{}?mode=rwc", folder.join("shop.db").display());
    let mut db = sqlx::SqliteConnection::connect(&url).await.unwrap();
    let set_up =
        "CREATE TABLE product (id INTEGER PRIMARY KEY, stock INTEGER); INSERT INTO product VALUES (1, 10)";
    sqlx::raw_sql(set_up).execute(&mut db).await.unwrap();
    let run = |guard: &str| {
        folder.write("few.toml", "extends = 'counter'\ndocuments = 4\nbursts = 0").write("stock.toml", guard);
        folder.run(&format!("run --guard stock.toml --workload few.toml --clients 4 --db {url}"))
    };
    run(EXISTING).exits(0);
    run(&EXISTING.replace("DELETE FROM product WHERE id = {{ id }}", "DELETE FROM product"))
        .exits(2)
        .says("confine it");
    run(&EXISTING.replace("existing_tables = true", "")).exits(4).says("no such table");
    let rows: Vec<(i64, i64)> = sqlx::query_as("SELECT * FROM product").fetch_all(&mut db).await.unwrap();
    assert_eq!(rows, [(1, 10)]);
}

#[tokio::test]
async fn a_guard_can_attach_a_file_that_another_process_has_open() {
    let folder = Folder::new();
    let url = format!("sqlite://{}?mode=rwc", folder.join("shop.db").display());
    let mut db = sqlx::SqliteConnection::connect(&url).await.unwrap();
    let set_up = "PRAGMA journal_mode = wal; CREATE TABLE product AS SELECT 1 AS id";
    sqlx::raw_sql(set_up).execute(&mut db).await.unwrap();
    let session =
        "[[session]]\nrun = \"ATTACH 'shop.db' AS shop\"\n[[session]]\nrun = 'SELECT id FROM product'";
    folder.write("guard.toml", &format!("extends = 'per-key-timestamp'\n{session}"));
    folder.run("run --guard guard.toml --workload overlapping").exits(0);
}

#[test]
fn a_tls_option_that_would_be_ignored_is_refused() {
    for url in ["mysql://127.0.0.1:1/?tls=custom", "postgres://127.0.0.1:1/x?channel_binding=require"] {
        Folder::new().run(&format!("run --guard unguarded --db {url}")).exits(4).says("sslmode");
    }
}

/// Writes `ca.pem`, and `server.pem` with a key and a certificate for localhost that it signed.
fn certify(folder: &Folder) {
    let script = "key='-newkey rsa:2048 -nodes'
        openssl req -x509 $key -subj /CN=authority -keyout ca.key -out ca.pem
        openssl req -x509 $key -subj /CN=localhost -keyout server.key -out server.crt -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=DNS:localhost,IP:127.0.0.1 -addext basicConstraints=CA:FALSE
        cat server.key server.crt > server.pem
        chmod 755 .; chmod 600 server.pem
        [ $(id -u) != 0 ] || chown 65534 server.pem";
    let made =
        std::process::Command::new("sh").args(["-ec", script]).current_dir(folder.path()).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
}

async fn start(database: Database, settings: &[(&str, &str)]) -> Server {
    let settings = settings.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
    Server::start(&Request { settings, ..Request::new(database, None) }, &|_| ()).await.unwrap()
}

/// Runs a guard that fails, so that there are counterexamples and scripts to search too.
fn run_with_password(url: &str, password: &str, untrusted: &str) {
    let folder = Folder::new();
    let run = |url: &str, db: &str, code| {
        let mut command =
            folder.command(&format!("run --guard unguarded --workload same-keys --clients 4 --db '{db}'"));
        let ran = crate::support::Ran::from(command.env("DATABASE_URL", url).output().unwrap()).exits(code);
        folder.write("printed", &(ran.stdout + &ran.stderr)).assert_nowhere(&[password, "wr0ngpw"]);
    };
    run(url, "env:DATABASE_URL", 1);
    run("", url, 1);
    run("", &url.replace(password, "wr0ngpw"), 4);
    run("", untrusted, 4);
}

fn password_of(url: &str) -> String {
    url::Url::parse(url).unwrap().password().unwrap().to_owned()
}

#[tokio::test]
#[ignore = "needs PostgreSQL and openssl"]
async fn postgres_with_a_password_and_tls_keeps_the_users_tables() {
    let keys = Folder::new();
    certify(&keys);
    let [pem, ca] = ["server.pem", "ca.pem"].map(|name| keys.join(name).display().to_string());
    let settings = [("ssl", "on"), ("ssl_cert_file", &pem), ("ssl_key_file", &pem), ("fsync", "off")];
    let server = start(Database::Postgres, &settings).await;
    let mut db = sqlx::PgConnection::connect(&server.url()).await.unwrap();
    let set_up = "CREATE SCHEMA lostwrite_mine; CREATE TABLE status AS SELECT 'mine' AS owner";
    sqlx::raw_sql(set_up).execute(&mut db).await.unwrap();
    let url = server.url().replace("sslmode=disable", "sslmode=verify-full");
    run_with_password(&format!("{url}&sslrootcert={ca}"), &password_of(&url), &url);
    let left = "SELECT nspname::text FROM pg_namespace WHERE nspname LIKE 'lostwrite%' UNION ALL SELECT owner FROM status";
    assert_eq!(
        sqlx::query_scalar::<_, String>(left).fetch_all(&mut db).await.unwrap(),
        ["lostwrite_mine", "mine"]
    );
}

#[tokio::test]
#[ignore = "needs MySQL and openssl"]
async fn mysql_with_a_password_and_tls_keeps_the_users_tables() {
    let keys = Folder::new();
    certify(&keys);
    let [pem, ca] = ["server.pem", "ca.pem"].map(|name| keys.join(name).display().to_string());
    let settings = [
        ("ssl-cert", &*pem),
        ("ssl-key", &pem),
        ("innodb-flush-log-at-trx-commit", "0"),
        ("sync-binlog", "0"),
    ];
    let server = start(Database::Mysql, &settings).await;
    let mut db = sqlx::MySqlConnection::connect(&server.url()).await.unwrap();
    let set_up =
        "CREATE DATABASE lostwrite_mine; CREATE TABLE lostwrite_mine.status AS SELECT 'mine' AS owner";
    sqlx::raw_sql(set_up).execute(&mut db).await.unwrap();
    let url = format!("{}lostwrite_mine?ssl-mode=VERIFY_IDENTITY", server.url());
    run_with_password(&format!("{url}&ssl-ca={ca}"), &password_of(&url), &url);
    let left = "SELECT count(*) FROM information_schema.schemata, lostwrite_mine.status WHERE schema_name LIKE 'lostwrite%'";
    assert_eq!(sqlx::query_scalar::<_, i64>(left).fetch_one(&mut db).await.unwrap(), 1);
}

#[tokio::test]
#[ignore = "needs MongoDB and openssl"]
async fn mongodb_with_a_password_and_tls_keeps_the_users_collections() {
    let keys = Folder::new();
    certify(&keys);
    let [pem, ca] = ["server.pem", "ca.pem"].map(|name| keys.join(name).display().to_string());
    let server = start(
        Database::Mongodb,
        &[("tlsMode", "allowTLS"), ("tlsCertificateKeyFile", &pem), ("tlsCAFile", &ca)],
    )
    .await;
    let client = mongodb::Client::with_uri_str(server.url()).await.unwrap();
    let mine = client.database("lostwrite_mine");
    mine.run_command(bson::doc! {"createUser": "app", "pwd": "p@ss/w0rd", "roles": []}).await.unwrap();
    mine.collection("status").insert_one(bson::doc! {"owner": "mine"}).await.unwrap();
    let url = server.url().replace("//", "//app:p%40ss%2Fw0rd@").replace("/?", "/lostwrite_mine?tls=true&");
    // With a CA file, the server wants the client's certificate too.
    run_with_password(&format!("{url}&tlsCAFile={ca}&tlsCertificateKeyFile={pem}"), "p%40ss%2Fw0rd", &url);
    let names = client.list_database_names().await.unwrap();
    assert_eq!(
        names.iter().filter(|name| name.starts_with("lostwrite")).collect::<Vec<_>>(),
        ["lostwrite_mine"]
    );
    assert_eq!(mine.collection::<bson::Document>("status").count_documents(bson::doc! {}).await.unwrap(), 1);
}
