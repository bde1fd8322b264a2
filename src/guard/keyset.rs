//! The key names of a request, printed as a Java service prints a sorted set.

use itertools::Itertools;
use serde_json::Value;

/// Each top-level key that is not null, and every key of every nested map, through lists too.
pub fn key_names(properties: &Value) -> String {
    let mut names = Vec::new();
    for (name, value) in properties.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        names.push(name.as_str());
        collect_nested(value, &mut names);
    }
    // Java orders strings by UTF-16 code unit, which differs from byte order beyond U+FFFF.
    names.sort_by(|a, b| a.encode_utf16().cmp(b.encode_utf16()));
    format!("[{}]", names.iter().dedup().join(", "))
}

fn collect_nested<'a>(value: &'a Value, names: &mut Vec<&'a str>) {
    match value {
        Value::Object(map) => map.iter().for_each(|(name, value)| {
            names.push(name);
            collect_nested(value, names);
        }),
        Value::Array(items) => items.iter().for_each(|item| collect_nested(item, names)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::super::filters::md5;
    use super::*;

    #[test]
    fn hashes_match_those_made_with_java() {
        let vectors = include_str!("../../tests/fixtures/keyset-md5-vectors.jsonl");
        assert_eq!(vectors.lines().count(), 31);
        for line in vectors.lines() {
            let vector: Value = serde_json::from_str(line).unwrap();
            let names = key_names(&vector["properties"]);
            assert_eq!(vector["keys"], names);
            assert_eq!(vector["md5"], md5(&names));
        }
    }
}
