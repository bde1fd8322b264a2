//! Holds the code to the import rules in docs/architecture.md.

use std::path::Path;

const RULES: [(&str, &[&str]); 3] = [
    ("check", &["tokio", "std::fs"]),
    ("workload", &["tokio"]),
    ("report", &["crate::client", "crate::driver"]),
];

fn check(path: &Path, forbidden: &[&str]) {
    if path.is_dir() {
        path.read_dir().unwrap().for_each(|entry| check(&entry.unwrap().path(), forbidden));
    } else {
        let text = std::fs::read_to_string(path).unwrap();
        assert_eq!(forbidden.iter().find(|name| text.contains(*name)), None, "in {}", path.display());
    }
}

#[test]
fn data_runs_one_way() {
    for (module, forbidden) in RULES {
        check(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module), forbidden);
    }
}
