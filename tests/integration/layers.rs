//! Holds the code to the import rules in docs/architecture.md.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// From the lowest to the highest. Each may use only those before it.
const LAYERS: [&str; 23] = [
    "support", "history", "check", "client", "database", "proxy", "server", "service", "program", "workload",
    "guard", "fault", "driver", "explore", "model", "results", "suite", "run", "report", "starter",
    "harness", "cli", "internal",
];
/// What some code may not use even though it is lower.
const FORBIDDEN: [(&str, &[&str]); 4] = [
    ("check", &["tokio", "std::fs"]),
    ("workload", &["tokio"]),
    ("explore", &["crate::guard", "crate::program", "crate::service"]),
    ("report", &["crate::driver", "crate::guard", "crate::run"]),
];

/// Spreads `a::{b, c::{d, e}}` out into `a::b`, `a::c::d` and `a::c::e`.
fn ungroup(code: &str) -> String {
    static INNERMOST: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)((?:\w+::)+)\{((?u:[^{}])*)\}").unwrap());
    let mut code = code.to_owned();
    while INNERMOST.is_match(&code) {
        let spread = |group: &regex::Captures| {
            let members = group[2].split(',').map(str::trim).filter(|member| !member.is_empty());
            members.map(|member| format!("{}{member}", &group[1])).collect::<Vec<_>>().join(", ")
        };
        code = INNERMOST.replace_all(&code, spread).into_owned();
    }
    code
}

/// Every path in a module's code, tests and comments apart, with `super` and `self` written out.
fn paths(module: &[&str], text: &str) -> BTreeSet<String> {
    let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = ungroup(
        &text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"),
    );
    let absolute = |path: &str| {
        let (mut base, mut rest) = (module, path.trim_start_matches("self::"));
        while let Some(after) = rest.strip_prefix("super::") {
            (base, rest) = (&base[..base.len() - 1], after);
        }
        if rest == path { path.to_owned() } else { [&["crate"], base, &[rest]].concat().join("::") }
    };
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)\w+(?:::(?:\w+|\*))+|\bcrate as\b").unwrap());
    PATH.find_iter(&code).map(|found| absolute(found.as_str())).collect()
}

/// Each source file's module, with the paths in it.
fn modules() -> BTreeMap<String, BTreeSet<String>> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut waiting, mut modules): (Vec<PathBuf>, BTreeMap<_, _>) = (vec![source.clone()], BTreeMap::new());
    while let Some(path) = waiting.pop() {
        let name = path.strip_prefix(&source).unwrap().to_str().unwrap();
        if path.is_dir() {
            waiting.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if let Some(name) = name.strip_suffix(".rs").filter(|name| !["lib", "main"].contains(name)) {
            let module: Vec<_> = name.trim_end_matches("/mod").split('/').collect();
            if module.last() != Some(&"tests") {
                modules.insert(module.join("::"), paths(&module, &std::fs::read_to_string(&path).unwrap()));
            }
        }
    }
    modules
}

fn is_within(path: &str, module: &str) -> bool {
    path.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

fn breaches(module: &str, paths: &BTreeSet<String>) -> Vec<String> {
    let own = LAYERS.iter().position(|layer| is_within(module, layer));
    let own = own.unwrap_or_else(|| panic!("{module} has no place among the layers"));
    let is_allowed = |path: &&String| {
        // A name at the crate's root could come from any layer, so it is not allowed either.
        let is_lower = !path.starts_with("crate")
            || LAYERS[..=own].iter().any(|layer| is_within(path, &format!("crate::{layer}")));
        let mut forbidden =
            FORBIDDEN.iter().filter(|(layer, _)| *layer == LAYERS[own]).flat_map(|(_, names)| *names);
        is_lower && !forbidden.any(|name| is_within(path, name))
    };
    paths.iter().filter(|path| !is_allowed(path)).map(|path| format!("{module} uses {path}")).collect()
}

#[test]
fn each_module_uses_only_lower_ones() {
    let found: Vec<_> = modules().iter().flat_map(|(module, paths)| breaches(module, paths)).collect();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn no_spelling_of_an_import_hides_it() {
    for code in [
        "use crate::{support::patch, report::{html, junit}};",
        "use crate::{\n    cli,\n};",
        "use super::super::run::Run;",
        "use std::{fs, io};",
        "use crate::Harness;",
        "use crate::*;",
        "use crate as root;",
        "fn f() { tokio::spawn(g()); }",
    ] {
        assert_ne!(breaches("check::doc", &paths(&["check", "doc"], code)), [""; 0], "{code}");
    }
    assert_eq!(
        breaches("check::doc", &paths(&["check", "doc"], "use crate::{history::Op, support::patch};")),
        [""; 0]
    );
}

#[test]
fn no_two_files_of_the_engine_import_each_other() {
    let modules = modules();
    let engine = modules
        .keys()
        .filter(|module| ["run::", "suite::", "explore::"].iter().any(|folder| module.starts_with(folder)));
    let uses = |a: &String, b: &String| modules[a].iter().any(|path| is_within(path, &format!("crate::{b}")));
    for a in engine.clone() {
        // A name that the folder's `mod.rs` passes on would hide which file it comes from.
        let folder = format!("crate::{}::", a.split("::").next().unwrap());
        let names_a_file = |path: &String| {
            modules.keys().any(|b| b.contains("::") && is_within(path, &format!("crate::{b}")))
        };
        assert_eq!(
            modules[a].iter().find(|path| path.starts_with(&folder) && !names_a_file(path)),
            None,
            "in {a}"
        );
        assert_eq!(engine.clone().find(|b| a != *b && uses(a, b) && uses(b, a)), None, "with {a}");
    }
}
