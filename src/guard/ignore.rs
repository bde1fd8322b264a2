//! Takes the paths that `ignore` lists out of a document.

use serde_json::Value;

/// A path's parts are keys, list positions or `*`, as in `items.*.id` or `items[0].id`.
/// A key may itself hold dots: `@odata.etag` is found as one key, too.
pub fn remove(document: &mut Value, path: &str) {
    remove_below(document, path);
    if path.contains('[') {
        remove_below(document, path.replace('[', ".").replace(']', "").trim_start_matches('.'));
    }
}

/// Whether it took the last key out of this object, which then goes too.
fn remove_below(value: &mut Value, path: &str) -> bool {
    let is_removed = |key: &str, inner: &mut Value| {
        [key, "*"].into_iter().filter_map(|part| path.strip_prefix(part)).any(|rest| {
            rest.is_empty() || rest.strip_prefix('.').is_some_and(|rest| remove_below(inner, rest))
        })
    };
    match value {
        Value::Object(members) if !members.is_empty() => {
            members.retain(|key, member| !is_removed(key, member));
            members.is_empty()
        }
        Value::Array(items) => {
            for (position, item) in items.iter_mut().enumerate() {
                // The other items keep their positions.
                if is_removed(&position.to_string(), item) && !path.contains('.') {
                    item.take();
                }
            }
            false
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn paths_reach_into_lists_and_keys_with_dots() {
        let items = || json!({"items": [{"id": 1, "n": 2}, {"id": 3}]});
        for (mut document, path, left) in [
            (items(), "items.*.id", json!({"items": [{"n": 2}, {}]})),
            (items(), "items[1].id", json!({"items": [{"id": 1, "n": 2}, {}]})),
            (items(), "items.0", json!({"items": [null, {"id": 3}]})),
            (items(), "item", items()),
            (json!([{"at": 1, "n": 2}]), "[*].at", json!([{"n": 2}])),
            (
                json!({"@odata.etag": 1, "a": {"b.c": 2, "d": 3}}),
                "@odata.etag",
                json!({"a": {"b.c": 2, "d": 3}}),
            ),
            (json!({"a": {"b.c": 2}, "b": {}}), "a.b.c", json!({"b": {}})),
            (json!({"x": {"at": 1, "n": 2}, "y": {"at": 1}}), "*.at", json!({"x": {"n": 2}})),
        ] {
            remove(&mut document, path);
            assert_eq!(document, left, "{path}");
        }
    }
}
