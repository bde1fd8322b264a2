//! Slips in a guard, on a server that holds the user's own rows. The rules' many spellings have unit tests.

use std::process::Command;

use bson::doc;
use futures_util::TryStreamExt;
use lostwrite::internal::{Database, Request, Server, Supervised};
use sqlx::{AssertSqlSafe, Connection, MySqlConnection, PgConnection, SqliteConnection};

use crate::support::{Folder, Ran, eventually};

/// One connection to any of the SQL databases.
pub enum Sql {
    Sqlite(SqliteConnection),
    Mysql(MySqlConnection),
    Postgres(PgConnection),
}

macro_rules! on_connection {
    ($sql:expr, $db:ident => $work:expr) => {
        match $sql {
            Sql::Sqlite($db) => $work,
            Sql::Mysql($db) => $work,
            Sql::Postgres($db) => $work,
        }
    };
}

impl Sql {
    pub async fn start(database: Database) -> (Server, Self) {
        let server = Server::start(&Request::new(database, None), &|_| ()).await.unwrap();
        let sql = match database == Database::Mysql {
            true => Self::Mysql(MySqlConnection::connect(&server.url()).await.unwrap()),
            false => Self::Postgres(PgConnection::connect(&server.url()).await.unwrap()),
        };
        (server, sql)
    }

    pub async fn run(&mut self, text: &str) {
        on_connection!(self, db => drop(sqlx::raw_sql(AssertSqlSafe(text)).execute(db).await.unwrap()));
    }

    pub async fn texts(&mut self, query: &str) -> Vec<String> {
        on_connection!(self, db => sqlx::query_scalar(AssertSqlSafe(query)).fetch_all(db).await.unwrap())
    }
}

/// The URL of a throw-away server, for another login whose password is `made-up`.
pub fn login(server: &Server, user: &str, database: &str) -> String {
    let mut url = url::Url::parse(&server.url()).unwrap();
    url.set_username(user).and(url.set_password(Some("made-up"))).unwrap();
    url.set_path(database);
    url.into()
}

const ACCOUNT: &str = "CREATE TABLE account (id VARCHAR(64) PRIMARY KEY, n BIGINT NOT NULL)";
const COUNTER: &str = r#"
model = "counter"
create.run.sql = "INSERT INTO account VALUES ({{ id }}, 0)"
create.run.mongodb = '{"insert": "account", "documents": [{"k": {{ id }}, "n": 0}]}'
write.run.sql = "UPDATE account SET n = n + {{ amount }} WHERE id = {{ id }}"
write.run.mongodb = '{"update": "account", "updates": [{"q": {"k": {{ id }}}, "u": {"$inc": {"n": {{ amount }}}}}]}'
cleanup.run.sql = "DELETE FROM account WHERE id = {{ id }}"
cleanup.run.mongodb = '{"delete": "account", "deletes": [{"q": {"k": {{ id }}}, "limit": 1}]}'
read.run.sql = "SELECT n FROM account WHERE id = {{ id }}"
read.run.mongodb = '{"find": "account", "filter": {"k": {{ id }}}}'
read.document = "row.n"
"#;

/// Runs a correct counter, with these lines in place of its own sections.
pub fn counter(url: &str, lines: &str, options: &str) -> Ran {
    let folder = Folder::new();
    folder.write("base.toml", COUNTER).write("guard.toml", &format!("extends = 'base.toml'\n{lines}"));
    folder.write("few.toml", "extends = 'counter'\ndocuments = 3\nbursts = 0\nneeds = []");
    folder.run(&format!("run --guard guard.toml --workload few.toml --clients 2 --db '{url}' {options}"))
}

pub fn fresh(url: &str, more_setup: &str, lines: &str) -> Ran {
    counter(url, &format!("setup.run = '''{ACCOUNT}; {more_setup} '''\n{lines}"), "")
}

fn existing(url: &str, lines: &str) -> Ran {
    counter(url, &format!("existing_tables = true\n{lines}"), "")
}

/// `serial` declares a key that the server makes, and `new_key` is the create steps that name it `pk`.
async fn existing_tables_keep_their_rows(
    sql: &mut Sql,
    url: &str,
    serial: &str,
    new_key: &str,
    upsert: &str,
) {
    sql.run(&format!(
        "{ACCOUNT}; INSERT INTO account VALUES ('mine', 0);
         CREATE TABLE item (id {serial} PRIMARY KEY, code VARCHAR(64) UNIQUE, n BIGINT); INSERT INTO item (code, n) VALUES ('mine', 0)"
    ))
    .await;
    existing(url, "").exits(0);
    existing(url, &format!("write.run = 'INSERT INTO account VALUES ({{{{ id }}}}, {{{{ amount }}}}) {upsert} n = account.n + {{{{ amount }}}}'")).exits(0);
    let by_key = r#"write.run = "UPDATE item SET n = n + {{ amount }} WHERE id = {{ pk }}"
        read = { run = "SELECT n FROM item WHERE id = {{ pk }}", document = "row.n" }
        cleanup.run = "DELETE FROM item WHERE id = {{ pk }}""#;
    existing(url, &format!("{by_key}\n{new_key}")).exits(0);
    for slip in [
        "create.run = 'UPDATE account SET n = 1'",
        "read = { run = 'DELETE FROM account', document = 'row.n' }",
        "cleanup.run = '{% if true %}TRUNCATE account{% endif %}'",
        &format!("write.run = \"INSERT INTO account VALUES ('mine', 1) {upsert} n = 5\""),
        &format!("{by_key}\ncreate = {{ run = 'SELECT min(id) AS id FROM item', let.pk = 'row.id' }}"),
    ] {
        existing(url, slip).exits(2).says("this is not sent");
    }
    let rows = "SELECT id FROM account WHERE n = 0 UNION ALL SELECT code FROM item WHERE n = 0
        UNION ALL SELECT 'more' FROM account WHERE n <> 0 UNION ALL SELECT 'more' FROM item WHERE n <> 0";
    assert_eq!(sql.texts(rows).await, ["mine", "mine"]);
    let rare = "write.run = 'UPDATE account SET n = n + {{ amount }} {% if amount != 16 %}WHERE id = {{ id }}{% endif %}'";
    existing(url, rare).exits(2).says("rows of `account` that the run did not make");
    assert_eq!(sql.texts(rows).await, ["mine", "mine"]);
}

/// Each way of making `email` unique must stop a REPLACE, also where the key does not name the column plainly.
async fn a_second_key_is_seen(sql: &mut Sql, url: &str, changes: &[&str]) {
    let replace = "create.run = \"REPLACE INTO account (id, n, email) VALUES ({{ id }}, 0, 'a@b')\"";
    for change in changes {
        sql.run(&format!(
            "DROP TABLE account; {ACCOUNT}; ALTER TABLE account ADD email VARCHAR(255); {change};
             INSERT INTO account (id, n, email) VALUES ('mine', 0, 'a@b')"
        ))
        .await;
        existing(url, replace).exits(2).says("could overwrite a row of yours");
        assert_eq!(sql.texts("SELECT id FROM account").await, ["mine"]);
    }
}

/// `upsert` leaves out the unique `email`, and may be sent only where the server then gives it a value of its own.
async fn a_fixed_default_is_seen(sql: &mut Sql, url: &str, upsert: &str, fixed: &[&str], fresh: &str) {
    let columns = fixed.iter().map(|column| (*column, 2)).chain([("", 0), ("DEFAULT NULL", 0), (fresh, 0)]);
    for (column, exit) in columns {
        let unique = if column.contains("UNIQUE") { "" } else { "UNIQUE" };
        sql.run(&format!(
            "DROP TABLE account; CREATE TABLE account (id VARCHAR(64), n BIGINT, email VARCHAR(99) {column} {unique});
             INSERT INTO account VALUES ('mine', 0, 'a@b')"
        ))
        .await;
        existing(url, &format!("create.run = '{upsert}'")).exits(exit);
        assert_eq!(sql.texts("SELECT id FROM account").await, ["mine"], "{column}");
    }
}

const REPLACE: &str = "REPLACE INTO account (id, n) VALUES ({{ id }}, 0)";
const FIXED: &str = "DEFAULT 'a@b'";
const ON_EXPRESSION: &str = "CREATE UNIQUE INDEX u ON account ((lower(email)))";
const ON_GENERATED: &str =
    "ALTER TABLE account ADD low VARCHAR(255) AS (lower(email)); CREATE UNIQUE INDEX u ON account (low)";
const RETURNING: &str =
    "create = { run = 'INSERT INTO item (n) VALUES (0) RETURNING id', let.pk = 'row.id' }";
const ON_CONFLICT: &str = "ON CONFLICT (id) DO UPDATE SET";

#[tokio::test]
async fn no_slip_changes_a_sqlite_file() {
    let folder = Folder::new();
    let path = folder.join("shop.db").display().to_string();
    let mut sql = Sql::Sqlite(SqliteConnection::connect(&format!("sqlite://{path}?mode=rwc")).await.unwrap());
    existing_tables_keep_their_rows(
        &mut sql,
        &format!("jdbc:sqlite:{path}"),
        "INTEGER",
        RETURNING,
        ON_CONFLICT,
    )
    .await;
    let own_table = "setup.run = 'CREATE TABLE IF NOT EXISTS new (id TEXT PRIMARY KEY)'
        session.run = 'INSERT INTO new VALUES ({{ namespace }}) ON CONFLICT (id) DO UPDATE SET id = id'";
    existing(&format!("sqlite:{path}"), own_table).exits(0);
    let attach =
        format!("[[session]]\nrun = \"ATTACH '{path}' AS shop\"\n[[session]]\nrun = 'DELETE FROM item'");
    fresh("sqlite", "", &attach).exits(4).says("readonly");
    let partial = "CREATE UNIQUE INDEX u ON account (email) WHERE n = 0";
    a_second_key_is_seen(&mut sql, &format!("sqlite:{path}"), &[partial, ON_EXPRESSION, ON_GENERATED]).await;
    a_fixed_default_is_seen(
        &mut sql,
        &format!("sqlite:{path}"),
        REPLACE,
        &[FIXED],
        "DEFAULT (hex(randomblob(16)))",
    )
    .await;
    assert_eq!(sql.texts("SELECT code FROM item").await, ["mine"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MySQL"]
async fn no_slip_changes_mysql_rows() {
    let (server, mut sql) = Sql::start(Database::Mysql).await;
    sql.run(
        "CREATE DATABASE shop; USE shop; CREATE USER app IDENTIFIED BY 'made-up'; GRANT ALL ON *.* TO app",
    )
    .await;
    let url = login(&server, "app", "shop");
    let last_id = "create = [{ run = 'INSERT INTO item (n) VALUES (0)' }, { run = 'SELECT LAST_INSERT_ID() AS pk', let.pk = 'row.pk' }]";
    existing_tables_keep_their_rows(&mut sql, &url, "INT AUTO_INCREMENT", last_id, "ON DUPLICATE KEY UPDATE")
        .await;
    fresh(&url.replace("mysql:", "mysql2:"), "", "").exits(0);
    for slip in ["/*!40000 DROP TABLE `shop`.`item` */", "USE shop; DROP TABLE item"] {
        fresh(&url, slip, "").exits(2).says("this is not sent");
    }
    fresh(&format!("{}?user=app&password=wrong", server.url()), "", "").exits(4).says("'app'");
    let prefixes =
        ["CREATE UNIQUE INDEX u ON account (email(191))", "CREATE UNIQUE INDEX u ON account (email(8))"];
    a_second_key_is_seen(&mut sql, &url, &[prefixes[0], prefixes[1], ON_GENERATED]).await;
    a_fixed_default_is_seen(&mut sql, &url, REPLACE, &[FIXED, "NOT NULL"], "DEFAULT (UUID())").await;
    assert_eq!(sql.texts("SELECT code FROM item").await, ["mine"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn no_slip_changes_postgres_rows() {
    let (server, mut sql) = Sql::start(Database::Postgres).await;
    let url = server.url();
    existing_tables_keep_their_rows(&mut sql, &url, "serial", RETURNING, ON_CONFLICT).await;
    let by_name = "write.run = 'INSERT INTO account VALUES ({{ id }}, 0) ON CONFLICT ON CONSTRAINT account_pkey DO UPDATE SET n = account.n + {{ amount }}'";
    sql.run("CREATE UNIQUE INDEX ON account (md5(id))").await;
    existing(&url, by_name).exits(0);
    sql.run("CREATE USER app PASSWORD 'made-up'; GRANT CREATE ON DATABASE postgres TO app; ALTER TABLE item OWNER TO app").await;
    let limited = login(&server, "app", "postgres");
    let hidden = "DO $$ BEGIN EXECUTE 'DELETE FROM pub' || 'lic.item'; END $$";
    for url in [&url, &limited] {
        fresh(&url.replace("postgres:/", "postgresql+psycopg:/"), "", "").exits(0);
        fresh(url, "DO $$ BEGIN DELETE FROM \"public\".item; END $$", "").exits(2).says("public.item");
    }
    fresh(&url, hidden, "").exits(4).says("permission denied");
    fresh(&limited, hidden, "").exits(2).says("EXECUTE");

    sql.run(&format!("CREATE SCHEMA test; {}", ACCOUNT.replace("account", "test.account"))).await;
    existing(&format!("{url}&schema=test"), "cleanup = []").exits(0);
    existing(&format!("{url}&target_session_attrs=standby"), "").exits(4).says("standby");
    let left = "SELECT id::text FROM account UNION ALL SELECT code FROM item UNION ALL (SELECT 'test' FROM test.account LIMIT 1)
        UNION ALL SELECT rolname FROM pg_roles WHERE rolname ~ 'lostwrite' UNION ALL SELECT nspname FROM pg_namespace WHERE nspname ~ 'lostwrite'";
    assert_eq!(sql.texts(left).await, ["mine", "mine", "test"]);
    let upsert = "INSERT INTO account (id, n) VALUES ({{ id }}, 0) ON CONFLICT ON CONSTRAINT account_email_key DO UPDATE SET n = 1";
    a_fixed_default_is_seen(
        &mut sql,
        &url,
        upsert,
        &[FIXED, "UNIQUE NULLS NOT DISTINCT"],
        "DEFAULT gen_random_uuid()",
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_pool_is_refused_if_it_shares_sessions() {
    let (server, _) = Sql::start(Database::Postgres).await;
    let direct = url::Url::parse(&server.url()).unwrap();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let to = format!(
        "host=127.0.0.1 port={} dbname=postgres user=postgres password={}",
        direct.port().unwrap(),
        direct.password().unwrap()
    );
    let folder = Folder::new();
    folder.write("pool.ini", &format!(
        "[databases]\nshared = {to} pool_mode=transaction\nown = {to} pool_mode=session\n[pgbouncer]\nlisten_addr = 127.0.0.1
listen_port = {port}\nunix_socket_dir =\nauth_type = any\nignore_startup_parameters = extra_float_digits\n"
    ));
    let mut command = Command::new(which::which("pgbouncer").unwrap_or("/usr/sbin/pgbouncer".into()));
    command.args(nix::unistd::geteuid().is_root().then_some("--user=nobody")).arg(folder.join("pool.ini"));
    let _pool = Supervised::spawn(command, &folder.join("log")).unwrap();
    eventually(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    let url = |pool| format!("postgres://postgres@127.0.0.1:{port}/{pool}");
    fresh(&url("shared"), "", "").exits(4).says("transaction mode");
    fresh(&url("own"), "", "").exits(0);
    let mut application = Sql::Postgres(PgConnection::connect(&url("shared")).await.unwrap());
    assert_eq!(application.texts("SHOW search_path").await, ["\"$user\", public"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MongoDB"]
async fn no_slip_changes_mongodb_documents() {
    let server = Server::start(&Request::new(Database::Mongodb, None), &|_| ()).await.unwrap();
    let url = server.url().replace("/?", "/shop?retryWrites=true&socketTimeoutMS=9000&compressors=zlib&");
    let client = mongodb::Client::with_uri_str(server.url()).await.unwrap();
    let account = client.database("shop").collection("account");
    account.insert_one(doc! {"_id": "mine", "n": 0}).await.unwrap();
    let save = |filter: &str| {
        r#"write = [{ run = '{"find": "account", "filter": FILTER}' },
            { run = '{"update": "account", "updates": [{"q": {"_id": {{ row._id }}}, "u": {"$inc": {"n": {{ amount }}}}}]}' }]"#
            .replace("FILTER", filter)
    };
    existing(&url, &save(r#"{"k": {{ id }}}"#)).exits(0);
    existing(&url, &save(r#"{"n": 0}"#)).exits(2).says("this is not sent");
    existing(&url, r#"cleanup.run = '{"drop": "account"}'"#).exits(2).says("this is not sent");
    let merge = r#"setup.run = '{"aggregate": 1, "cursor": {}, "pipeline": [{"$documents": [{"_id": "mine", "n": 1}]}, {"$merge": {"into": {"db": "shop", "coll": "account"}}}]}'"#;
    counter(&url, merge, "").exits(2).says("another database");
    let left: Vec<_> = account.find(doc! {}).await.unwrap().try_collect().await.unwrap();
    assert_eq!(left, [doc! {"_id": "mine", "n": 0}]);
}
