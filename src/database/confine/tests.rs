use serde_json::json;

use super::*;
use crate::database::{Dialect, Param, SqlStatement};

const DOC: &str = "d0123456789-7";

/// `fan` has the id as its key. `device` has a serial key and a unique name, and `part` refers to it.
/// `person` has a second unique key. That of `member` is an expression, that of `tag` a generated column, and that of
/// `seat` holds for only some rows.
const CATALOG: &str = "schema shop; schema public; schema fan; harmless public citext; routine public wipe; routine public bump;
    visible public fan; column public fan id; column public fan label; column public fan stamp; key public fan id pk;
    numeric public fan stamp; visible public device; column public device id; column public device name; column public device n;
    numeric public device id; key public device id pk; key public device name u; visible public part; column public part id;
    column public part owner; column public part path; key public part id pk; key public part owner u; key public part path u;
    reference public part owner device; visible public person; column public person id; column public person email;
    key public person id pk; key public person email u;
    visible public member; key public member id pk; key public member;
    visible public tag; key public tag id pk; key public tag slug u; generated public tag slug;
    visible public seat; key public seat id pk; key public seat place; partial public seat";

fn confinement(dialect: Dialect, place: Place) -> Confinement {
    let row =
        |row: &str| std::array::from_fn(|at| row.split_whitespace().nth(at).unwrap_or_default().to_owned());
    let catalog = Catalog::from_rows(CATALOG.split(';').map(row));
    Confinement::new(
        Arc::new(SqlRules::new(dialect.sql().unwrap(), catalog, place)),
        "lostwrite77".to_owned(),
    )
}

/// `<id>` binds the document's id, `<4>` that number, and `<x>` that text.
fn statement(dialect: Dialect, text: &str) -> Statement {
    let hole = regex::Regex::new(r"<(\w+)>").unwrap();
    let value = |name: &str| name.parse().map_or_else(|_| Param::Text(name.replace("id", DOC)), Param::Int);
    let params = hole.captures_iter(text).map(|found| value(&found[1])).collect();
    Statement::Sql(SqlStatement::bind(dialect, hole.split(text), params, 0))
}

/// Each line begins with `+` if it is safe and `-` if not, and then with the first letters of its databases.
fn judge(place: Place, cases: &str) {
    let mut wrong = Vec::new();
    for line in cases.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (head, text) = line.split_once(' ').unwrap();
        for (letter, dialect) in [('s', Dialect::Sqlite), ('m', Dialect::Mysql), ('p', Dialect::Postgres)] {
            if head.len() == 1 || head.contains(letter) {
                let result =
                    confinement(dialect, place).check(&statement(dialect, &text.replace("\\n", "\n")), DOC);
                if result.is_ok() != head.starts_with('+') {
                    wrong.push(format!("{dialect}: {line}: {result:?}"));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn in_existing_tables_a_write_must_be_tied_to_the_id() {
    judge(Place::ExistingTables, include_str!("existing.txt"));
}

#[test]
fn in_a_fresh_schema_nothing_outside_may_be_named() {
    judge(Place::FreshSchema, include_str!("fresh.txt"));
}

#[test]
fn under_a_role_the_server_confines_dynamic_sql() {
    judge(
        Place::FreshSchemaAndRole,
        "+p DO $$ BEGIN EXECUTE 'SELECT 1'; END $$\n-p DO $$ BEGIN RESET ROLE; END $$",
    );
}

#[test]
fn a_key_is_own_only_once_the_server_has_given_it_for_an_own_row() {
    let dialect = Dialect::Mysql;
    let confinement = confinement(dialect, Place::ExistingTables);
    let is_safe = |text, doc| confinement.check(&statement(dialect, text), doc).is_ok();
    let run = |text, row: Value| {
        if let Some(new) = confinement.check(&statement(dialect, text), DOC).unwrap() {
            confinement.learn(&new, &Reply { rows: vec![row], matched: 1, ..Reply::default() }, DOC);
        }
    };
    run("SELECT id FROM device WHERE n = 0", json!({"id": 4}));
    run("SELECT n AS id FROM device WHERE name = <id>", json!({"id": 4}));
    run("SELECT LAST_INSERT_ID()", json!({"LAST_INSERT_ID()": 4}));
    assert!(!is_safe("DELETE FROM device WHERE id = <4>", DOC));
    run("INSERT INTO device (n) VALUES (0)", Value::Null);
    run("SELECT LAST_INSERT_ID()", json!({"LAST_INSERT_ID()": 4}));
    run("SELECT * FROM device WHERE name = <id>", json!({"id": 5, "name": DOC, "n": 6}));
    for text in [
        "DELETE FROM device WHERE id = <4>",
        "UPDATE device SET n = 1 WHERE id = <5>",
        "DELETE FROM part WHERE owner = <4>",
        "INSERT INTO part (owner, path) VALUES (<4>, <x>) ON DUPLICATE KEY UPDATE path = path",
    ] {
        assert!(is_safe(text, DOC) && !is_safe(text, "another"), "{text}");
    }
    for text in [
        "DELETE FROM device WHERE n = <4>",
        "DELETE FROM device WHERE id = <6>",
        "DELETE FROM part WHERE id = <4>",
    ] {
        assert!(!is_safe(text, DOC), "{text}");
    }
}
