//! Labels MongoDB's commands, and reads their replies.

use bson::{Bson, Document, RawBsonRef, RawDocument};

use crate::database::wire::{Effect, Label, Outcome, Part, source_in};

const WRITE_CONFLICT: i64 = 112;

/// The fields that say what a command does. The rest is about sessions, concerns and the driver.
const SHOWN: &str = "filter query key pipeline sort documents updates deletes update remove upsert";

/// The command is absent if it could not be decoded.
pub fn label(command: Option<Document>) -> Label {
    let first = command.as_ref().and_then(|command| command.iter().next());
    let (Some(command), Some((name, collection))) = (&command, first) else {
        return Label::unknown("a command that could not be read");
    };
    let stages = command.get_array("pipeline").into_iter().flatten().filter_map(Bson::as_document);
    let has_stage =
        |names: &[&str]| stages.clone().any(|stage| names.iter().any(|name| stage.contains_key(name)));
    let effect = match name.to_lowercase().as_str() {
        "aggregate" if has_stage(&["$out", "$merge"]) => Effect::Write,
        "find" | "aggregate" | "count" | "distinct" => Effect::Read,
        "insert" | "update" | "delete" | "findandmodify" | "bulkwrite" => Effect::Write,
        "committransaction" => Effect::Commit,
        "aborttransaction" => Effect::Rollback,
        _ => return Label::default(),
    };
    let mut label =
        Label { effect, overwrites: effect == Effect::Write && name != "insert", ..Label::default() };
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let target = collection.as_str().map_or_else(|| "1".to_owned(), quoted);
    label.push_text(&format!("{{{}:{target}", quoted(name)));
    if let Bson::String(collection) = collection {
        label.tables.insert(collection.clone());
        if effect == Effect::Write && name != "aggregate" {
            label.written.insert(collection.clone());
        }
    }
    let joined = stages.filter_map(|stage| stage.get_document("$lookup").ok()?.get_str("from").ok());
    label.tables.extend(joined.map(str::to_owned));
    let is_shown = |field: &str| SHOWN.split(' ').any(|shown| shown == field);
    for (field, value) in command.iter().skip(1).filter(|(field, _)| is_shown(field)) {
        label.push_text(&format!(",{}:", quoted(field)));
        write_out(value, &mut label);
    }
    label.push_text("}");
    label.source = command.get_str("comment").ok().and_then(source_in);
    let session = command.get_document("lsid").ok().filter(|_| command.contains_key("autocommit"));
    label.transaction = session.and_then(|id| id.to_vec().ok()).map(|id| xxhash_rust::xxh3::xxh3_64(&id));
    label
}

fn write_out(value: &Bson, label: &mut Label) {
    let mut list = |open, close, items: Vec<(Option<&String>, &Bson)>| {
        label.push_text(open);
        for (index, (key, item)) in items.into_iter().enumerate() {
            if index > 0 {
                label.push_text(",");
            }
            if let Some(key) = key {
                label.parts.push(Part::Key(key.clone()));
                label.push_text(":");
            }
            write_out(item, label);
        }
        label.push_text(close);
    };
    let part = match value {
        Bson::Document(fields) => {
            return list("{", "}", fields.iter().map(|(key, item)| (Some(key), item)).collect());
        }
        Bson::Array(items) => return list("[", "]", items.iter().map(|item| (None, item)).collect()),
        Bson::ObjectId(id) => Part::Value(id.to_hex().into()),
        Bson::String(_)
        | Bson::Int32(_)
        | Bson::Int64(_)
        | Bson::Double(_)
        | Bson::Boolean(_)
        | Bson::Null => Part::Value(value.clone().into_relaxed_extjson()),
        other => Part::Bytes(format!("{other:?}").into_bytes()),
    };
    label.parts.push(part);
}

pub fn outcome(reply: &RawDocument) -> Outcome {
    let number = |document: &RawDocument, name: &str| match document.get(name).ok()?? {
        RawBsonRef::Int32(number) => Some(i64::from(number)),
        other => other.as_i64(),
    };
    let mut outcome = Outcome::default();
    let counted = reply.get_document("lastErrorObject").unwrap_or(reply);
    outcome.rows = number(counted, "n").unwrap_or_default().unsigned_abs();
    let found = reply.get_document("cursor").and_then(|cursor| cursor.get_array("firstBatch"));
    if let Ok(documents) = found {
        outcome.rows = documents.into_iter().count() as u64;
    }
    if let Ok(documents) = found.or_else(|_| reply.get_array("values")) {
        outcome.absorb(documents.as_bytes());
    }
    let write_error = reply.get_array("writeErrors").ok().and_then(|errors| errors.get_document(0).ok());
    let code = number(write_error.unwrap_or(reply), "code");
    Outcome { error: code.map(|code| code.to_string()), is_conflict: code == Some(WRITE_CONFLICT), ..outcome }
}
