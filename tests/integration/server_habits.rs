//! Column types, settings and errors of real servers that must not change a verdict.

use lostwrite::internal::{Database, Request, Server};

use crate::safety::{Sql, counter, fresh, login};
use crate::support::{Folder, Ran};

/// Each pair is an expression and the JSON that it must be read as. A set-up step fails where it is not.
fn reads_as(url: &str, setup: &str, from: &str, columns: &[(&str, &str)]) {
    let step = |(column, json): &(&str, &str)| {
        format!(
            "[[session]]\nrun = '''SELECT {column} AS x {from} WHERE {{{{ 1 }}}} = 1'''\nfail_if = '''row.x | json != ({json}) | json '''\n"
        )
    };
    fresh(url, setup, &columns.iter().map(step).collect::<String>()).exits(0);
}

/// A correct guard, if the column's default is older than the first request.
fn stamped(url: &str) -> Ran {
    let folder = Folder::new();
    let guard = r#"
        properties.x = "text"
        setup.run = "CREATE TABLE t (id VARCHAR(64) PRIMARY KEY, x TEXT, at DATETIME(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6))"
        create.run = "INSERT INTO t (id) VALUES ({{ id }})"
        write.run = "UPDATE t SET x = {{ new.x }}, at = {{ ts | datetime }} WHERE id = {{ id }} AND at < {{ ts | datetime }}"
        read = { run = "SELECT x FROM t WHERE id = {{ id }}", document = "row" }"#;
    folder.write("guard.toml", guard).write("few.toml", "extends = 'same-keys'\ndocuments = 4\nneeds = []");
    folder.run(&format!("run --guard guard.toml --workload few.toml --clients 2 --db '{url}'"))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MySQL"]
async fn mysql_types_clock_zone_and_autocommit() {
    let (server, mut sql) = Sql::start(Database::Mysql).await;
    let table = "CREATE TABLE t (a TINYINT(1), b TINYINT(1) UNSIGNED, c TIME(3), d BINARY(16), e ENUM('on'), f BINARY(4), g TIME);
        INSERT INTO t VALUES (-5, 200, '07:00:00.25', UUID_TO_BIN('0b5c9a52-7c0e-4c53-9d0c-5a1f6f1f2a10'), 'on', 'ab', '-100:10:00')";
    sql.run("SET GLOBAL autocommit = 0; CREATE USER app IDENTIFIED BY 'made-up'; GRANT ALL ON `lostwrite%`.* TO app").await;
    let uuid = "'0b5c9a52-7c0e-4c53-9d0c-5a1f6f1f2a10'";
    let columns = [
        ("a", "-5"),
        ("b", "200"),
        ("c", "'07:00:00.25'"),
        ("d", uuid),
        ("e", "'on'"),
        ("f", "'ab'"),
        ("g", "'-100:10:00'"),
    ];
    reads_as(&server.url(), table, "FROM t", &columns);

    // For this login, the server's clock is an hour ahead.
    sql.run("SET GLOBAL init_connect = 'SET timestamp = UNIX_TIMESTAMP() + 3600'").await;
    stamped(&login(&server, "app", "")).exits(0);
    sql.run("SET GLOBAL time_zone = '+09:00'").await;
    stamped(&server.url()).exits(2);
    stamped(&format!("{}?serverTimezone=UTC", server.url())).exits(0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn postgres_types_zone_and_errors_after_a_commit() {
    let (server, mut sql) = Sql::start(Database::Postgres).await;
    sql.run("ALTER DATABASE postgres SET timezone = 'Asia/Tokyo'").await;
    let columns = [
        ("current_setting('TimeZone')", "'Asia/Tokyo'"),
        ("'2024-05-01T10:00:00Z'::timestamptz::timestamp", "'2024-05-01T10:00:00.000000Z'"),
        ("'-infinity'::timestamptz", "'-infinity'"),
        ("ARRAY[[1, NULL], [3, 4]]", "[[1, none], [3, 4]]"),
        ("ARRAY['on'::mode]", "['on']"),
        ("'on'::mode", "'on'"),
        ("'ab'::char(5)", "'ab'"),
        ("'07:00'::time", "'07:00:00'"),
        ("interval '1 day 2 hours'", "'1 day 02:00:00'"),
        ("'127.0.0.0/8'::inet", "'127.0.0.0/8'"),
        ("int4range(1, 3)", "'[1,3)'"),
        ("'NaN'::numeric", "'NaN'"),
    ];
    reads_as(&server.url(), "CREATE TYPE mode AS ENUM ('on')", "", &columns);

    // Each add of 16 is committed, and is then answered with an error.
    let call = |code: &str| {
        format!(
        "CREATE PROCEDURE bump(k text, a bigint) LANGUAGE plpgsql AS $$ BEGIN UPDATE account SET n = n + a WHERE id = k; COMMIT;
         IF a = 16 THEN RAISE EXCEPTION USING ERRCODE = '{code}'; END IF; END $$"
    )
    };
    fresh(&server.url(), &call("P0001"), "write.run = '/* billing */ CALL bump({{ id }}, {{ amount }})'")
        .exits(0);

    // A deferred trigger stands in for a cancellation that reaches COMMIT, which only a race can bring about.
    let cancel = "CREATE FUNCTION cancel() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE EXCEPTION USING ERRCODE = '57014'; END $$;
        CREATE CONSTRAINT TRIGGER late AFTER UPDATE ON account INITIALLY DEFERRED FOR EACH ROW WHEN (new.n - old.n = 16) EXECUTE FUNCTION cancel()";
    let out = Folder::new();
    let lines =
        format!("begin = 'BEGIN'\nsetup.run = '''CREATE TABLE account (id text, n bigint); {cancel}'''");
    counter(&server.url(), &lines, &format!("--out {}", out.join("run").display())).exits(0);
    let history = out.read("run/cells/1/history.jsonl");
    let cancelled: Vec<_> = history.lines().filter(|line| line.contains("57014")).collect();
    assert!(!cancelled.is_empty() && cancelled.iter().all(|line| line.contains(r#""info""#)), "{history}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MongoDB"]
async fn mongodb_partial_updates_and_write_concerns() {
    let server = Server::start(&Request { members: 1, ..Request::new(Database::Mongodb, None) }, &|_| ())
        .await
        .unwrap();
    // An add of 16 changes the first of two documents, and is refused for the second.
    let partial = r#"
        setup.run = '{"create": "account", "validator": {"last": {"$ne": [true, 16]}}}'
        create.run = '{"insert": "account", "documents": [{"k": {{ id }}, "n": 0, "copy": false}, {"k": {{ id }}, "n": 0, "copy": true}]}'
        write.run = '''{"update": "account", "updates": [{"q": {"k": {{ id }}}, "multi": true,
            "u": [{"$set": {"n": {"$add": ["$n", {{ amount }}]}, "last": ["$copy", {{ amount }}]}}]}]}'''"#;
    counter(&server.url(), partial, "").exits(0);
    let merge = r#"
        cleanup = []
        create.run = '{"insert": "account", "documents": [{"_id": {{ id }}, "k": {{ id }}, "n": 0}], "writeConcern": {"w": 1}}'
        write.run = '''{"aggregate": 1, "cursor": {}, "pipeline": [{"$documents": [{"_id": {{ id }}, "n": {{ amount }}}]},
            {"$merge": {"into": "account", "whenMatched": [{"$set": {"n": {"$add": ["$n", "$$new.n"]}}}]}}]}'''"#;
    counter(&format!("{}&w=1", server.url()), merge, "").exits(0);
    counter(&format!("{}&w=3", server.url()), merge, "").exits(4).says("data-bearing");
}
