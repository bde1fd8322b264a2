//! Paths, leaves and JSON merge.

use serde_json::{Map, Value};

/// A scalar, an array or a `null`, and the keys that lead to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Leaf<'a> {
    pub parts: Vec<&'a str>,
    pub value: &'a Value,
}

/// The leaves of a patch or a document, in its own order. An empty object has none.
pub fn leaves(value: &Value) -> Vec<Leaf<'_>> {
    fn walk<'a>(value: &'a Value, parts: &mut Vec<&'a str>, found: &mut Vec<Leaf<'a>>) {
        let Value::Object(members) = value else {
            return found.push(Leaf { parts: parts.clone(), value });
        };
        for (key, member) in members {
            parts.push(key);
            walk(member, parts, found);
            parts.pop();
        }
    }
    let mut found = Vec::new();
    walk(value, &mut Vec::new(), &mut found);
    found
}

/// The patch that puts `value` at a path.
pub fn nest(parts: &[impl AsRef<str>], value: Value) -> Value {
    parts.iter().rfold(value, |inner, key| Value::Object(Map::from_iter([(key.as_ref().to_owned(), inner)])))
}

/// Applies a JSON merge patch (RFC 7396).
pub fn merge(doc: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else {
        return doc.clone_from(patch);
    };
    let members = as_object(doc);
    for (key, change) in changes {
        if change.is_null() {
            members.shift_remove(key);
        } else {
            merge(members.entry(key).or_insert(Value::Null), change);
        }
    }
}

/// The place at a path, made if need be. Whatever stands in the way becomes an object.
pub fn place<'a>(doc: &'a mut Value, parts: &[impl AsRef<str>]) -> &'a mut Value {
    parts.iter().fold(doc, |inner, key| as_object(inner).entry(key.as_ref()).or_insert(Value::Null))
}

/// What a document holds at a path. `null` is absence.
pub fn at<'a>(doc: &'a Value, parts: &[impl AsRef<str>]) -> &'a Value {
    parts.iter().fold(doc, |inner, key| &inner[key.as_ref()])
}

/// Whether two leaves are equal, as `1` and `1.0` are.
pub fn same(a: &Value, b: &Value) -> bool {
    a == b || (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64()
}

/// A path for people to read. A key that could be misread is quoted.
pub fn dotted(parts: &[impl AsRef<str>]) -> String {
    let show = |key: &str| {
        let odd = key.is_empty() || key.contains(|c: char| c == '.' || c == '"' || c.is_control());
        if odd { format!("{key:?}") } else { key.to_owned() }
    };
    parts.iter().map(|key| show(key.as_ref())).collect::<Vec<_>>().join(".")
}

fn as_object(value: &mut Value) -> &mut Map<String, Value> {
    if !value.is_object() {
        *value = Value::Object(Map::new());
    }
    value.as_object_mut().expect("it was just made an object")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn merge_deletes_replaces_and_descends() {
        let mut doc = json!({"gone": 1, "flat": 2, "tree": {"x": 1, "y": 2}, "list": [1, 2]});
        merge(
            &mut doc,
            &json!({"gone": null, "flat": {"a": 1, "b": null}, "tree": {"x": 3}, "list": [null]}),
        );
        assert_eq!(doc, json!({"flat": {"a": 1}, "tree": {"x": 3, "y": 2}, "list": [null]}));
    }

    #[test]
    fn leaves_nest_back_into_their_patch() {
        let patch = json!({"a.b": null, "t": {"x": [1], "empty": {}}});
        let found: Vec<_> = leaves(&patch).iter().map(|leaf| nest(&leaf.parts, leaf.value.clone())).collect();
        assert_eq!(found, [json!({"a.b": null}), json!({"t": {"x": [1]}})]);
    }

    #[test]
    fn large_integers_are_compared_exactly() {
        assert!(same(&json!(1), &json!(1.0)) && !same(&json!(1.0), &json!("1.0")));
        assert!(!same(&json!(1_u64 << 53), &json!((1_u64 << 53) + 1)));
    }

    #[test]
    fn a_key_with_a_dot_reads_as_one_key() {
        assert_eq!(dotted(&["a.b", "c"]), r#""a.b".c"#);
    }
}
