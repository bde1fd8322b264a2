//! Guard, workload and suite files that are wrong, too large, or saved in odd ways.

use std::path::Path;

use lostwrite::internal::{Abilities, Guard, Matrix, Overrides, Params, Subject, Suite, Workload, rules};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use crate::support::{Folder, Ran};

fn with_write(step: &str) -> Ran {
    let folder = Folder::new();
    folder.write(
        "guard.toml",
        &format!("extends = 'unguarded'\nsample = {{ label = 'hall' }}\n[[write]]\n{step}"),
    );
    folder.run("run --guard guard.toml --workload same-keys")
}

#[test]
fn slips_are_named_with_their_line() {
    for (step, words) in [
        ("run = \"UPDATE status SET properties = '{{ patch }}'\"", "drop the quotes"),
        ("run = '{% set v %}{{ id }}{% endset %}SELECT {{ v }}'", "captured"),
        ("run = 'SELECT {{ pach }}'", "did you mean `patch`"),
        ("run = 'SELECT {{ new.lable }}'", "did you mean `label`"),
        ("run = 'SELECT {{ env.NOT_SET_ANYWHERE }}'", "NOT_SET_ANYWHERE is not set"),
        ("run = 'SELECT 1; SELECT 2'", "step of its own"),
        ("run = 'BEGIN'", "lostwrite commits"),
        ("retry = 'true'", "did you mean `retry_if`"),
    ] {
        with_write(step).exits(2).says("guard.toml, line 4").says(words);
    }
}

#[test]
fn a_template_that_trips_over_a_delete_says_so() {
    let folder = Folder::new();
    let write =
        "UPDATE status SET properties = json_patch(properties, {{ patch }}) WHERE statusId = {{ id }}";
    let adds_to_tags = "{% if patch.tags is defined and [] + patch.tags %}{% endif %}";
    let guard = format!(
        "extends = 'unguarded'\nsample = {{ tags = ['a'], n = 1 }}\nwrite.run = '{write}{adds_to_tags}'"
    );
    folder.write("guard.toml", &guard);
    folder
        .run("run --guard guard.toml --workload deletes --seed 1")
        .exits(2)
        .says("This write deletes `")
        .says("deletes = false");
}

#[test]
fn names_are_given_in_the_order_of_the_file() {
    with_write("run = 'SELECT 1'\nlet.z = '1'\nlet.a = 'z + 1'\n[[write]]\nrun = 'SELECT {{ a }}'")
        .exits(2)
        .says("with: 2");
}

#[test]
fn a_template_that_would_not_end_or_fit_is_refused() {
    let doubling = |start: &str, double: &str| {
        format!("{{% set v = {start} %}}{}SELECT {{{{ v }}}}", format!("{{% set v = {double} %}}").repeat(60))
    };
    for (template, words) in [
        ("{% for a in range(9999) %}{% for b in range(9999) %} {% endfor %}{% endfor %}".to_owned(), "steps"),
        (doubling("id", "v ~ v"), "MB"),
        (doubling("id", "[v, v]"), "bytes"),
        (format!("{{{{ {}1{} }}}}", "(".repeat(5_000), ")".repeat(5_000)), "recursion"),
    ] {
        with_write(&format!("run = '{template}'")).exits(2).says("guard.toml, line 4").says(words);
    }
}

#[test]
fn a_file_that_is_endless_deep_or_circular_is_refused() {
    let folder = Folder::new();
    folder.write("deep.toml", &format!("sample = {}1{}", "{ a = ".repeat(50_000), " }".repeat(50_000)));
    folder.write("circle.toml", "extends = 'circle.toml'");
    for option in ["--guard", "--guard unguarded --workload"] {
        folder.run(&format!("run {option} /dev/zero")).exits(2).says("over 1048576 bytes");
        folder.run(&format!("run {option} deep.toml")).exits(2).says("deep.toml, line 1");
        folder.run(&format!("run {option} circle.toml")).exits(2).says("circle");
    }
    for level in 0..7 {
        folder.write(
            &format!("{level}.toml"),
            &format!("include = {:?}", vec![format!("{}.toml", level + 1); 50]),
        );
    }
    folder.write("7.toml", "").run("run 0.toml").exits(2).says("includes over");
}

#[test]
fn an_error_does_not_quote_a_line_that_holds_a_password() {
    let folder = Folder::new();
    for line in [
        "db = \"postgres://app:hunter22@db/x",
        "dbs = 'postgres://app:hunter22@db/x'",
        "password = 'hunter22'",
    ] {
        let ran = folder.write("suite.toml", line).run("run suite.toml").exits(2).says("suite.toml, line 1");
        assert!(!ran.stderr.contains("hunter22"), "{}", ran.stderr);
    }
}

#[test]
fn files_saved_on_windows_give_the_same_run() {
    let folder = Folder::new();
    folder.run("init suite").exits(0);
    for name in ["suite.toml", "json.toml"] {
        folder.write(name, &format!("\u{feff}\r\n{}", folder.read(name).trim_end().replace('\n', "\r\n")));
    }
    folder.run("run suite.toml --workload overlapping").exits(0).says("1 failed as expected");
}

const FILES: [&str; 7] = [
    include_str!("../../examples/starters/json.toml"),
    include_str!("../../examples/starters/columns.toml"),
    include_str!("../../examples/starters/http.toml"),
    include_str!("../../examples/starters/workload.toml"),
    include_str!("../../workloads/guards/keyset-md5.toml"),
    "key_sets = ['same-names', 'equal-or-disjoint']\nwrites = 2\nkeys = 3\nteam = 2\ndocuments = 3\nwrite_share = 0.5",
    "clients = [1, 2]\nparams.attempts = 3\n[[cells]]\nguards = 'unguarded'\nworkloads = 'ties'\n[[expect]]\nreason = 'x'",
];

/// A good file with a few stretches replaced.
fn damaged() -> impl Strategy<Value = Vec<u8>> {
    let pieces =
        ["", "0", "1", "-1", "nan", "[]", "\"", "'", "{{", "}}", "{%", "\\", "\n", "\r", "é", "温", ";", "."];
    let piece = prop_oneof![4 => select(pieces.to_vec()).prop_map(Vec::from), 1 => prop::collection::vec(any::<u8>(), 0..9)];
    (select(FILES.to_vec()), prop::collection::vec((any::<Index>(), 0..4_usize, piece), 1..3)).prop_map(
        |(file, edits)| {
            let mut bytes = Vec::from(file);
            for (place, length, piece) in edits {
                let start = place.index(bytes.len());
                bytes.splice(start..bytes.len().min(start + length), piece);
            }
            bytes
        },
    )
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(10), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_bytes_make_a_reader_panic_or_forget_the_file(bytes in damaged()) {
        let folder = Folder::new();
        let path = folder.join("damaged.toml").display().to_string();
        std::fs::write(&path, bytes).unwrap();
        let guard = Guard::open(&path, Path::new("")).and_then(|guard| Subject::guard(&guard, guard.dialects()[0], &Params::new()));
        let plan = Workload::open(&path, Path::new("")).map(|workload| rules(workload.model, &Abilities::default()).map(|rules| rules.fit(&workload, false).map(|fitted| rules.plan(&fitted, 1, 0, 4))));
        let suite = Suite::open(&path).map(|suite| Matrix::of(&suite, &Overrides::default()));
        for error in [guard.err(), plan.err(), suite.err()].into_iter().flatten() {
            prop_assert!(format!("{error:#}").contains("damaged.toml"), "{error:#}");
        }
    }
}
