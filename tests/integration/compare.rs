//! The release gate.

use lostwrite::internal::AnomalyKind::{
    self, FailedWriteVisible, LostKey, MissedConflict, StaleRead, StaleValue, TornRead,
};
use lostwrite::internal::CellChange::{self, *};
use lostwrite::internal::{Cell, Comparison, Exit, Summary, Sweep};
use serde_json::{Value, json};

use crate::saved::*;
use crate::support::lostwrite;

fn changes(base: impl IntoIterator<Item = Cell>, new: impl IntoIterator<Item = Cell>) -> Vec<CellChange> {
    let (base, new) = (summary(base), summary(new));
    Comparison::new(&base, &new, None).unwrap().pairs.iter().map(|pair| pair.change).collect()
}

#[test]
fn each_change_of_a_cell_is_named_and_gated() {
    let [pass, stale, lost, down] = [passing, failing, losing, unreachable].map(|make| make("g", "w"));
    let both = |cell: &Cell| expected(cell.clone(), &[LostKey, StaleValue]);
    let any = |cell: &Cell| expected(cell.clone(), &[]);
    let mut allowed = Cell { allowed: vec![StaleValue], ..stale.clone() };
    allowed.judge();
    let cut_short = Cell { error: down.error.clone(), ..any(&stale) };
    for (base, new, change, exit) in [
        (Some(&pass), Some(&stale), NewFailure, 1),
        (Some(&pass), Some(&any(&stale)), NewFailure, 1),
        (None, Some(&stale), NewFailure, 1),
        (Some(&down), Some(&stale), NewFailure, 1),
        (Some(&allowed), Some(&stale), NewFailure, 1),
        (Some(&stale), Some(&lost), NewAnomaly, 1),
        (Some(&any(&stale)), Some(&any(&lost)), NewAnomaly, 1),
        (Some(&stale), Some(&both(&lost)), NewAnomaly, 1),
        (Some(&pass), None, Vanished, 1),
        (Some(&stale), None, Vanished, 1),
        (Some(&pass), Some(&down), BecameInconclusive, 1),
        (Some(&stale), Some(&down), BecameInconclusive, 1),
        (Some(&any(&stale)), Some(&cut_short), BecameInconclusive, 1),
        (Some(&stale), Some(&pass), Fixed, 0),
        (Some(&any(&stale)), Some(&any(&pass)), Fixed, 0),
        (Some(&stale), Some(&allowed), NowAllowed, 0),
        (Some(&down), Some(&pass), BecameConclusive, 0),
        (Some(&down), Some(&any(&stale)), BecameConclusive, 0),
        (None, Some(&any(&stale)), Added, 0),
        (Some(&stale), Some(&stale), StillFailing, 0),
        (Some(&both(&stale)), Some(&both(&lost)), StillFailing, 0),
        (Some(&down), Some(&down), StillInconclusive, 3),
        (Some(&pass), Some(&pass), Unchanged, 0),
    ] {
        let (base, new) = (summary(base.cloned()), summary(new.cloned()));
        let comparison = Comparison::new(&base, &new, None).unwrap();
        assert_eq!((comparison.pairs[0].change, comparison.exit() as i32), (change, exit));
    }
}

#[test]
fn a_stray_read_of_a_document_known_to_go_wrong_is_no_regression() {
    let showing = |anomalies: &[(AnomalyKind, u64)]| {
        let mut cell = failing("g", "w");
        cell.findings.anomalies = anomalies.iter().copied().collect();
        [cell]
    };
    for (known, fresh, times, change) in [
        (StaleValue, TornRead, 2, StillFailing),
        (StaleValue, TornRead, 30, NewAnomaly),
        (StaleValue, LostKey, 1, NewAnomaly),
        (StaleValue, FailedWriteVisible, 1, NewAnomaly),
        (MissedConflict, StaleRead, 1, NewAnomaly),
    ] {
        assert_eq!(changes(showing(&[(known, 200)]), showing(&[(known, 200), (fresh, times)])), [change]);
    }
}

#[test]
fn cells_match_only_if_they_are_the_same_test() {
    let cell = || passing("g", "w");
    let with_faults = |faults: [&str; 2]| Cell { faults: faults.map(String::from).into(), ..cell() };
    assert_eq!(changes([with_faults(["kill", "pause"])], [with_faults(["pause", "kill"])]), [Unchanged]);
    for other in [
        passing("h", "w"),
        passing("g", "x"),
        on("mysql", "9.1", cell()),
        with_faults(["kill", "pause"]),
        Cell { label: Some("backoff".into()), ..cell() },
        Cell { sweep: Some(Sweep { clients: 4, write_share: None }), ..cell() },
    ] {
        assert_eq!(changes([cell()], [other]), [Vanished, Added]);
    }
}

#[test]
fn versions_of_one_database_are_paired_sensibly() {
    let pass = |version: &str| on(&format!("mysql@{version}"), version, passing("g", "w"));
    let fail = |version: &str| on(&format!("mysql@{version}"), version, failing("g", "w"));
    assert_eq!(changes([pass("8.4")], [fail("9.1")]), [NewFailure]);
    assert_eq!(changes([fail("8.4"), pass("9.1")], [pass("9.1"), fail("8.4")]), [StillFailing, Unchanged]);
    assert_eq!(changes([fail("8.4"), pass("9.1")], [fail("8.4"), fail("9.1")]), [NewFailure, StillFailing]);
    assert_eq!(changes([fail("8.4"), pass("9.1")], [pass("10.0"), fail("8.5")]), [StillFailing, Unchanged]);
    assert_eq!(changes([pass("8.4"), pass("9.1")], [pass("9.1")]), [Vanished, Unchanged]);
    assert_eq!(changes([fail("8.4")], [fail("8.4"), fail("9.1")]), [StillFailing, StillFailing]);
}

#[test]
fn an_interrupted_or_empty_run_lets_nothing_through() {
    let (base, empty) = (summary([passing("g", "w")]), summary([]));
    let interrupted = Summary { interrupted: true, ..base.clone() };
    assert_eq!(Comparison::new(&base, &interrupted, None).unwrap().exit(), Exit::Inconclusive);
    assert_eq!(Comparison::new(&empty, &empty, None).unwrap().exit(), Exit::Inconclusive);
}

#[test]
fn cost_is_always_shown_and_gated_only_when_asked() {
    let here = tempfile::tempdir().unwrap();
    let here = here.path();
    save(&here.join("fast"), &summary([costing(1000.0, passing("g", "w"))]));
    save(&here.join("slow"), &summary([costing(600.0, passing("g", "w"))]));
    save(&here.join("unmeasured"), &summary([passing("g", "w")]));
    lostwrite(here, "compare fast slow").exits(0).says("1,000 → 600 (-40%)");
    lostwrite(here, "compare fast slow --max-slowdown 30%").exits(1).says("1 cell slower than allowed");
    lostwrite(here, "compare fast slow --max-slowdown 50").exits(0).says("NO REGRESSION");
    lostwrite(here, "compare slow fast --max-slowdown 0").exits(0).says("NO REGRESSION");
    lostwrite(here, "compare fast unmeasured --max-slowdown 30").exits(2).says("nothing to judge");
    lostwrite(here, "compare fast slow --max-slowdown NaN").exits(2).says("a percentage");
}

#[test]
fn a_guard_changed_to_the_key_set_hash_is_a_regression_and_the_reverse_is_a_fix() {
    let here = tempfile::tempdir().unwrap();
    let here = here.path();
    for (guard, exit) in [("per-key-timestamp", 0), ("keyset-md5", 1)] {
        let built_in = format!("{}/workloads/guards/{guard}.toml", env!("CARGO_MANIFEST_DIR"));
        std::fs::copy(built_in, here.join("mine.toml")).unwrap();
        lostwrite(
            here,
            &format!(
                "run --guard mine.toml --workload overlapping --workload disjoint --seed 1 --out {guard}"
            ),
        )
        .exits(exit)
        .says("mine");
    }
    lostwrite(here, "compare keyset-md5 per-key-timestamp").exits(0).says("1 cell fixed");
    lostwrite(here, "compare per-key-timestamp keyset-md5")
        .exits(1)
        .says("mine · overlapping · sqlite")
        .says("The guard mine was edited");

    let ran = lostwrite(here, "compare per-key-timestamp keyset-md5/summary.json --json --out gate").exits(1);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!((&report["verdict"], &report["regressions"]), (&json!("fail"), &json!(1)));
    assert_eq!(
        (&report["cells"][0]["change"], &report["cells"][0]["workload"]),
        (&json!("new-failure"), &json!("overlapping"))
    );
    for file in ["compare.html", "compare.md", "compare.json"] {
        assert!(
            std::fs::read_to_string(here.join("gate").join(file)).unwrap().contains("stale-value"),
            "{file}"
        );
    }
}

#[test]
fn a_cell_that_gets_several_times_worse_beyond_chance_is_a_regression() {
    let wrong_in = |wrong: usize, docs: u64| {
        let mut cell = losing("g", "w");
        cell.findings.violating_docs = (0..wrong).map(|doc| doc.to_string()).collect();
        cell.findings.evidence.docs = docs;
        [cell]
    };
    for (before, after, change) in [
        ((2, 60), (59, 60), Worse),
        ((10, 1000), (60, 1000), Worse),
        ((2, 60), (8, 60), StillFailing),
        ((300, 1000), (600, 1000), StillFailing),
        ((59, 60), (2, 60), StillFailing),
        ((20, 60), (200, 600), StillFailing),
        ((1, 1), (1, 1), StillFailing),
    ] {
        assert_eq!(
            changes(wrong_in(before.0, before.1), wrong_in(after.0, after.1)),
            [change],
            "{before:?} {after:?}"
        );
    }
}

#[test]
fn cells_too_short_to_measure_show_no_change_in_goodput() {
    let brief = |goodput| {
        let mut cell = costing(goodput, passing("g", "w"));
        cell.cost.as_mut().unwrap().seconds = 0.2;
        summary([cell])
    };
    let (fast, slow) = (brief(1000.0), brief(100.0));
    assert_eq!(Comparison::new(&fast, &slow, None).unwrap().pairs[0].goodput_change(), None);
    assert!(Comparison::new(&fast, &slow, Some(30.0)).unwrap_err().to_string().contains("--duration"));
}

#[test]
fn a_summary_from_a_pipe_still_shows_the_regression() {
    let folder = crate::support::Folder::new();
    for (guard, name, exit) in [("per-key-timestamp", "old", 0), ("keyset-md5", "new", 1)] {
        folder.write("g.toml", &format!("extends = '{guard}'"));
        folder.run(&format!("run --guard g.toml --workload overlapping --out {name}")).exits(exit);
    }
    let mut pipe = std::process::Command::new("sh");
    pipe.args([
        "-c",
        r#"cat new/summary.json | "$0" compare old /dev/stdin"#,
        env!("CARGO_BIN_EXE_lostwrite"),
    ]);
    crate::support::Ran::from(pipe.current_dir(folder.path()).output().unwrap())
        .exits(1)
        .says("counterexample-1.json");
}
