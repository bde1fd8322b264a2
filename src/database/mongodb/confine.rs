//! Keeps MongoDB commands away from the user's data.

use std::sync::Arc;

use serde_json::Value;

use super::command::{items, name, output_stage};
use crate::database::Statement;
use crate::database::confine::{ID, Marks, NewKeys, Rules, as_text};

/// The mark of an `_id` that the server gave for one of the run's documents.
const KEY: Marks = 4;

const READS: &str = "find aggregate count distinct ping hello ismaster buildinfo listcollections listindexes collstats dbstats";

/// Commands that act on the database that they are sent to.
const LOCAL: &str = "insert update delete findandmodify create createindexes collmod drop dropindexes dropdatabase \
    converttocapped explain";

pub struct CommandRules {
    pub in_existing_collections: bool,
}

type MarksOf<'a> = &'a dyn Fn(&str) -> Marks;

impl Rules for CommandRules {
    fn check(&self, statement: &Statement, marks: MarksOf<'_>) -> Result<Option<Arc<NewKeys>>, String> {
        let Statement::Command(command) = statement else { return Ok(None) };
        let name = name(command);
        let is_among = |names: &str| names.split(' ').any(|known| known == name);
        if !is_among(READS) && !is_among(LOCAL)
            || name == "explain" && output_stage(&command["explain"]).is_some()
        {
            return Err(format!("`{name}` can reach beyond the run's own documents"));
        }
        if let Some(stage) = output_stage(command) {
            let into = stage.get("$out").unwrap_or(&stage["$merge"]["into"]);
            if into.get("db").is_some() {
                return Err("it writes to another database; give only the collection's name".to_owned());
            }
        }
        if !self.in_existing_collections {
            return Ok(None);
        }
        let all_confined = |list: &str| match &command[list] {
            Value::Array(all) => all.iter().all(|one| {
                is_confined(one.get("q").unwrap_or(one), marks) && one.get("q").is_some() == one.is_object()
            }),
            other => is_confined(other, marks),
        };
        let expires = |index: &Value| index.get("expireAfterSeconds").is_some();
        let is_safe = match name.as_str() {
            "update" => all_confined("updates"),
            "delete" => all_confined("deletes"),
            "findandmodify" => is_confined(&command["query"], marks),
            "aggregate" => output_stage(command).is_none() || merges_own(command, marks),
            "createindexes" if items(command, "indexes").iter().any(expires) => {
                return Err("an index with `expireAfterSeconds` would delete your documents".to_owned());
            }
            "insert" | "create" | "createindexes" | "explain" => true,
            _ if is_among(READS) => true,
            _ => return Err(format!("lostwrite cannot show that `{name}` leaves your data as it is")),
        };
        if !is_safe {
            let hint = "confine it with `\"_id\": {{ id }}`, outside any `$or`";
            return Err(format!("it could change documents that the run did not make; {hint}"));
        }
        // A guard may find its document by one field, and then save it by the `_id` that it has read.
        let filter = command.get("filter").unwrap_or(&command["query"]);
        let keeps_id = command.get("projection").unwrap_or(&command["fields"])["_id"].as_str().is_none();
        let shows_key = is_among("find findandmodify")
            && filter.get("_id").is_none()
            && keeps_id
            && is_confined(filter, marks);
        Ok(shows_key.then(|| Arc::new(NewKeys { columns: vec![("_id".to_owned(), KEY)], generated: 0 })))
    }
}

/// Whether only the run's documents can match a filter.
fn is_confined(filter: &Value, marks: MarksOf<'_>) -> bool {
    let Some(fields) = filter.as_object() else {
        return filter.as_str().is_some_and(|text| marks(text) == Marks::MAX);
    };
    fields.iter().any(|(field, value)| match (field.as_str(), value) {
        ("$and", Value::Array(all)) => all.iter().any(|part| is_confined(part, marks)),
        ("$or", Value::Array(all)) => !all.is_empty() && all.iter().all(|part| is_confined(part, marks)),
        _ if field.starts_with('$') => false,
        _ => match (value.get("$eq"), value.get("$in")) {
            (_, Some(Value::Array(all))) => all.iter().all(|value| is_own(field, value, marks)),
            (equal, _) => is_own(field, equal.unwrap_or(value), marks),
        },
    })
}

fn is_own(field: &str, value: &Value, marks: MarksOf<'_>) -> bool {
    let is_key = || (field == "_id" || value.get("$oid").is_some()) && marks(&as_text(value)) & KEY != 0;
    match value {
        Value::String(_) | Value::Number(_) => marks(&as_text(value)) & ID != 0 || is_key(),
        // A typed value, or a compound key. Any other `$` is an operator.
        Value::Object(parts) => {
            let is_literal = |name: &String| {
                !name.starts_with('$') || ["$uuid", "$oid", "$numberLong", "$numberInt"].contains(&&**name)
            };
            is_key() || parts.keys().all(is_literal) && parts.values().any(|part| is_own("", part, marks))
        }
        Value::Null | Value::Bool(_) | Value::Array(_) => false,
    }
}

/// Whether a pipeline merges by `_id`, and each `_id` that reaches its end is the run's own.
fn merges_own(command: &Value, marks: MarksOf<'_>) -> bool {
    let [first, middle @ .., last] = items(command, "pipeline") else { return false };
    let Some(merge) = last.get("$merge").filter(|merge| merge.get("on").is_none_or(|on| on == "_id")) else {
        return false;
    };
    let keeps_id = |stage: &Value| {
        let fields = ["$set", "$addFields", "$project"].iter().find_map(|name| stage.get(name)?.as_object());
        stage.get("$match").is_some()
            || fields.is_some_and(|fields| {
                fields.iter().all(|(name, value)| !name.starts_with("_id") || *value == 1)
            })
    };
    let is_same_collection = *merge.get("into").unwrap_or(merge) == command["aggregate"];
    let starts_own = match (&first["$documents"], &first["$match"]) {
        (Value::Array(all), _) => all.iter().all(|document| is_own("_id", &document["_id"], marks)),
        (_, filter) => {
            is_own("_id", &filter["_id"], marks) || is_same_collection && is_confined(filter, marks)
        }
    };
    starts_own && middle.iter().all(keeps_id)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line says whether the command is safe in a fresh database, and in existing collections.
    const CASES: &str = r#"++ {"update": "c", "updates": [{"q": {"_id": "ID", "$or": [{"a": 1}, {"b": 1}]}, "u": {}, "upsert": true}]}
        ++ {"delete": "c", "deletes": [{"q": {"$and": [{"k": {"$eq": {"$uuid": "ID"}}}]}, "limit": 0}]}
        ++ {"findandmodify": "c", "query": {"_id": {"device": "ID", "path": "a"}}, "remove": true}
        ++ {"insert": "c", "documents": [{}]}
        ++ {"aggregate": "c", "pipeline": [{"$match": {"k": "ID"}}, {"$set": {"n": 1}}, {"$merge": "c"}]}
        ++ {"aggregate": 1, "pipeline": [{"$documents": [{"_id": "ID"}]}, {"$merge": {"into": "c"}}]}
        +- {"update": "c", "updates": [{"q": {"_id": "ID"}, "u": {}}, {"q": {"n": 0}, "u": {"$set": {"k": "ID"}}}]}
        +- {"update": "c", "updates": [{"q": {"$or": [{"_id": "ID"}, {"n": 0}]}, "u": {}}]}
        +- {"update": "c", "updates": [{"_id": "ID", "u": {}}]}
        +- {"delete": "c", "deletes": [{"q": {"_id": {"$ne": "ID"}}, "limit": 0}]}
        +- {"delete": "c", "deletes": [{"q": {"_id": {"$in": ["ID", "mine"]}}, "limit": 0}]}
        +- {"delete": "c", "deletes": [{"q": {"$nor": [{"_id": "ID"}], "$comment": "ID"}, "limit": 0}]}
        +- {"findAndModify": "c", "filter": {"_id": "ID"}, "remove": true}
        +- {"drop": "c"}
        +- {"dropDatabase": 1}
        +- {"collMod": "c", "cappedMax": 1}
        +- {"createIndexes": "c", "indexes": [{"key": {"at": 1}, "expireAfterSeconds": 1}]}
        +- {"aggregate": "c", "pipeline": [{"$match": {"_id": "ID"}}, {"$out": "c"}]}
        +- {"aggregate": "c", "pipeline": [{"$match": {"_id": "ID"}}, {"$set": {"_id": "mine"}}, {"$merge": "c"}]}
        +- {"aggregate": 1, "pipeline": [{"$documents": [{"_id": "ID", "n": 0}]}, {"$merge": {"into": "c", "on": "n"}}]}
        -- {"aggregate": "c", "pipeline": [{"$match": {"_id": "ID"}}, {"$merge": {"into": {"db": "shop", "coll": "c"}}}]}
        -- {"aggregate": "c", "pipeline": [{"$out": {"db": "shop", "coll": "c"}}]}
        -- {"renameCollection": "shop.c", "to": "shop.d", "dropTarget": true}
        -- {"bulkWrite": 1, "ops": [{"delete": 0, "filter": {}}], "nsInfo": [{"ns": "shop.c"}]}
        -- {"mapReduce": "c", "out": {"replace": "c", "db": "shop"}}"#;

    #[test]
    fn a_command_must_stay_with_the_runs_own_documents() {
        for (expected, command) in CASES.lines().filter_map(|line| line.trim().split_once(' ')) {
            let statement = Statement::Command(serde_json::from_str(command).unwrap());
            let sign = |in_existing_collections| {
                let result = CommandRules { in_existing_collections }
                    .check(&statement, &|text| Marks::from(text == "ID"));
                if result.is_ok() { '+' } else { '-' }
            };
            assert_eq!(String::from_iter([false, true].map(sign)), expected, "{command}");
        }
    }
}
