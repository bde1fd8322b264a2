use itertools::Itertools;

use super::Database::{Mysql, Postgres};
use crate::database::wire::label_sql;

#[test]
fn effects_and_tables_are_told_from_the_text() {
    for (database, text, expected) in [
        (Postgres, "SELECT 1", "None  / "),
        (Postgres, "select set_config('TimeZone', 'UTC', false)", "None  / "),
        (Postgres, "SELECT oid FROM pg_catalog.pg_type t JOIN pg_namespace n ON true", "None  / "),
        (Postgres, "ROLLBACK TO SAVEPOINT s1", "None  / "),
        (
            Postgres,
            "SELECT 'UPDATE x' FROM public.\"Orders\" o, lines l JOIN items USING (id)",
            "Read items,lines,orders / ",
        ),
        (Postgres, "SELECT as_epoch(at) FROM t ORDER BY a, b", "Read t / "),
        (Postgres, "SELECT * FROM t FOR NO KEY UPDATE OF t", "Lock t / t"),
        (Postgres, "SELECT pg_advisory_xact_lock(7)", "Lock  / "),
        (Postgres, "SELECT increment(7)", "Write  / "),
        (Postgres, "SELECT * FROM app.transfer(1, 2)", "Write  / "),
        (Postgres, "WITH gone AS (DELETE FROM ONLY a RETURNING *) SELECT * FROM gone", "Write a,gone / a"),
        (Postgres, "INSERT INTO t (n) VALUES (1) ON CONFLICT (id) DO UPDATE SET n = 2", "Write t / t"),
        (Postgres, "BEGIN; UPDATE t SET n = (SELECT n FROM u); COMMIT", "Write t,u / t"),
        (Postgres, "CALL anything()", "Write  / "),
        (Postgres, "SELECT 'unterminated", "Write  / "),
        (Mysql, "SELECT VERSION(), @@sql_mode", "None  / "),
        (Mysql, "SELECT n FROM `t` LOCK IN SHARE MODE", "Lock t / t"),
        (Mysql, "SELECT GET_LOCK('a', 5)", "Lock  / "),
        (Mysql, "INSERT HIGH_PRIORITY INTO t VALUES (1)", "Write t / t"),
        (Mysql, "REPLACE t SET id = 1, n = REPLACE(a, 'b', 'c')", "Write t / t"),
        (Mysql, "INSERT IGNORE INTO t VALUES (1) ON DUPLICATE KEY UPDATE n = n + 1", "Write t / t"),
    ] {
        let label = label_sql(text.as_bytes(), database, &[]);
        let (tables, written) = (label.tables.iter().join(","), label.written.iter().join(","));
        assert_eq!(format!("{:?} {tables} / {written}", label.effect), expected, "{text}");
    }
}

#[test]
fn a_commit_is_added_only_where_it_changes_nothing_but_time() {
    for (database, text, allows) in [
        (Postgres, "UPDATE t SET n = 1;", true),
        (Postgres, "SELECT n FROM t FOR UPDATE", false),
        (Postgres, "BEGIN; UPDATE t SET n = 1", false),
        (Postgres, "CALL commits_inside()", false),
        (Postgres, "VACUUM t", false),
        (Mysql, "UPDATE t SET n = 1", false),
        (Mysql, "UPDATE t SET n = (SELECT max(n) FROM u)", true),
    ] {
        assert_eq!(label_sql(text.as_bytes(), database, &[]).allows_added_commit, allows, "{text}");
    }
    for text in ["LOCK TABLES t WRITE", "SELECT ROW_COUNT()"] {
        assert!(label_sql(text.as_bytes(), Mysql, &[]).forbids_added_commits, "{text}");
    }
}

#[test]
fn of_a_comment_only_the_source_location_is_kept() {
    for (comment, source) in [
        ("/*file='shop%2Fviews.py%3A42',traceparent='00-secret'*/", Some("shop/views.py:42")),
        ("/*application:Shop,line:/app/models/order.rb:7:in `save'*/", Some("/app/models/order.rb:7")),
        ("/*controller='add_stock',framework='django%3A5.2'*/", Some("add_stock")),
        ("-- token secret", None),
    ] {
        let label =
            label_sql(format!("DELETE FROM t WHERE a = x'5ec2e7' {comment}").as_bytes(), Postgres, &[]);
        assert_eq!(
            (label.source.as_deref(), super::text(&label).as_str()),
            (source, "Write DELETE FROM t WHERE a = <bytes>")
        );
    }
}
