//! Stand-ins for a user's HTTP service and program, so quick that the driver's own cost shows.

use std::collections::HashMap;
use std::io::{BufRead, Write};

use anyhow::Result;
use serde_json::{Value, json};

use crate::mock;

/// The word that makes this benchmark act as the program.
pub const PROGRAM: &str = "--program";

pub const HTTP_GUARD: &str = r#"properties.v = "integer"
write = { method = "PUT", url = "/{{ id }}", body = '{"ts": {{ ts }}, "value": {{ patch }}}' }
read = { url = "/{{ id }}", document = "body" }
"#;

/// By document: the newest write.
#[derive(Default)]
struct Store(HashMap<String, Value>);

impl Store {
    fn write(&mut self, doc: &str, write: Value) {
        let newest = self.0.entry(doc.to_owned()).or_default();
        if newest["ts"].as_i64() < write["ts"].as_i64() {
            *newest = write;
        }
    }

    fn read(&self, doc: &str) -> &Value {
        self.0.get(doc).map_or(&Value::Null, |newest| &newest["value"])
    }
}

/// Returns the base URL.
pub fn serve_http() -> String {
    let mut store = Store::default();
    mock::serve(move |request| {
        if request.method == "GET" {
            return mock::reply(200, store.read(&request.path));
        }
        store.write(&request.path, request.json());
        mock::reply(200, "{}")
    })
}

/// Each copy has a store of its own, which does for clients that each keep to one document.
pub fn act_as_program() -> Result<()> {
    let (mut store, mut out) = (Store::default(), std::io::stdout().lock());
    for line in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let doc = request["doc"].to_string();
        if request["f"] == "read" {
            writeln!(out, "{}", json!({"type": "ok", "value": store.read(&doc)}))?;
        } else {
            store.write(&doc, request);
            writeln!(out, r#"{{"type":"ok"}}"#)?;
        }
    }
    Ok(())
}
