//! Stores that give values back in another form, or start with values of their own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use lostwrite::internal::{leaves, merge, nest};
use lostwrite::{Ack, AnomalyKind, Change, Client, Failure, Harness, Report, Value, Write, async_trait};
use serde_json::json;

use crate::support::Folder;

/// Right by arrival, unless it drops writes.
#[derive(Clone)]
struct Store {
    documents: Arc<Mutex<(HashMap<String, Value>, usize)>>,
    fresh: fn(&str) -> Value,
    tidy: fn(&Value) -> Value,
    /// By the number of the write, from 1.
    drops: fn(usize) -> bool,
}

#[async_trait]
impl Client for Store {
    async fn write(&mut self, write: Write<'_>) -> Result<Ack, Failure> {
        let Change::Patch { value, .. } = write.change else { unreachable!() };
        let (documents, writes) = &mut *self.documents.lock().unwrap();
        *writes += 1;
        let document = documents.entry(write.doc.to_owned()).or_insert_with(|| (self.fresh)(write.doc));
        for leaf in leaves(value).iter().filter(|_| !(self.drops)(*writes)) {
            merge(document, &nest(&leaf.parts, (self.tidy)(leaf.value)));
        }
        Ok(Ack::default())
    }

    async fn read(&mut self, doc: &str) -> Result<Value, Failure> {
        Ok(self.documents.lock().unwrap().0.get(doc).cloned().unwrap_or_default())
    }
}

fn store(fresh: fn(&str) -> Value, tidy: fn(&Value) -> Value) -> Store {
    Store { documents: Arc::default(), fresh, tidy, drops: |_| false }
}

async fn run(store: Store, properties: &str) -> anyhow::Result<Report> {
    let folder = Folder::new();
    folder.write("load.toml", &format!("extends = 'values'\nvalues = ['unique', 'awkward']\n{properties}"));
    let harness = Harness::new("store", move || std::future::ready(Ok(store.clone())));
    let harness = harness.workload(folder.join("load.toml").to_str().unwrap()).param("order", "arrival");
    harness.seed(1).out(folder.join("out")).run().await
}

fn respell(value: &Value) -> Value {
    match value {
        Value::String(time) if time.ends_with('Z') => json!(time.replace('T', " ").replace('Z', "+00:00")),
        Value::String(text) => json!(format!("{:12}", text.trim().to_uppercase())),
        Value::Number(number) if number.is_f64() => json!(format!("{:.2}", number.as_f64().unwrap())),
        other => other.clone(),
    }
}

const OWN: &str = "properties = { label = 'text', price = 'decimal(6,2)', due = 'time', count = 'integer', on = 'boolean' }";

#[tokio::test]
async fn respelled_values_pass_and_dropped_ones_fail() {
    for properties in ["", OWN] {
        let store = || store(|_| json!({}), respell);
        run(store(), properties).await.unwrap().assert_passed();
        let every_other: fn(usize) -> bool = |write| write % 2 == 0;
        for drops in [every_other, |write| write <= 3 || write % 5 == 0] {
            let report = run(Store { drops, ..store() }, properties).await.unwrap();
            assert!(
                report.found(AnomalyKind::LostKey) && !report.found(AnomalyKind::PhantomValue),
                "{report}"
            );
        }
    }
}

#[tokio::test]
async fn what_a_document_holds_at_first_is_learnt() {
    let fresh = |doc: &str| json!({"label": doc, "price": "1.01", "count": 0, "on": true});
    let report = run(store(fresh, respell), OWN).await.unwrap();
    report.assert_passed();
    assert!(report.to_string().contains("count = 0"), "{report}");
    let report = run(Store { drops: |write| write % 3 == 0, ..store(fresh, respell) }, OWN).await.unwrap();
    assert!(report.found(AnomalyKind::LostKey), "{report}");
}

#[tokio::test]
async fn a_store_of_any_json_may_not_change_a_type() {
    let as_number = |value: &Value| value.as_bool().map_or(value.clone(), |flag| json!(u8::from(flag)));
    assert!(run(store(|_| json!({}), as_number), "").await.unwrap().found(AnomalyKind::PhantomValue));
}

#[test]
fn all_mismatches_are_reported_together_and_not_as_unreachable() {
    let guard = r#"
        properties = { label = "text", price = "number", count = "integer" }
        setup.run = "CREATE TABLE item (id TEXT PRIMARY KEY, label TEXT, price INTEGER, count INTEGER)"
        create.run = "INSERT INTO item (id) VALUES ({{ id }})"
        read = { run = "SELECT * FROM item WHERE id = {{ id }}", document = "row" }
        write.run = """UPDATE item SET label = COALESCE(substr({{ new.label }}, 1, 1), label),
            price = COALESCE(CAST({{ new.price }} AS INTEGER), price), count = COALESCE({{ new.count }}, count) WHERE id = {{ id }}"""
    "#;
    let ran = Folder::new().write("item.toml", guard).run("run --guard item.toml").exits(2);
    let ran = ran
        .says(r#"`label` was sent as "v1" and reads back as "v""#)
        .says("`price` was sent as 1.5")
        .says(r#"ignore = ["id"]"#);
    let printed = ran.stdout + &ran.stderr;
    assert!(!printed.contains("`count`") && !printed.to_lowercase().contains("unreachable"), "{printed}");
}
