//! The checker of histories without timestamps, against a search of all orders and on examples.

use lostwrite::internal::{AnomalyKind, Findings, Model, Outcome, leaves};
use serde_json::{Value, json};

use super::exhaustive::{
    ALL_PATHS, effect, end_state_only, for_many_seeds, has_order, patches_and_reads, shown, shows_wrong_end,
};
use super::{Call, judge_as, kinds, lines, read};

fn write(patch: Value, span: (i64, i64)) -> Call {
    Call::new("write", patch, span)
}

fn is_linearizable_at(calls: &[Call], paths: &[&[&str]]) -> bool {
    has_order(calls, |before, call| {
        let writes = || before.iter().copied().chain([call]).rev().filter(|call| call.f == "write");
        let held = |path| writes().find_map(|write| effect(write, path)).unwrap_or(&Value::Null);
        let fits = call.f == "write" || paths.iter().all(|path| held(path) == shown(call, path));
        fits.then(|| paths.iter().map(|path| held(path).to_string()).collect::<Vec<_>>())
    })
}

/// Adds writes that change nothing, so that the document is too long to search.
fn lengthened(calls: &[Call]) -> Vec<Call> {
    calls.iter().cloned().chain(vec![write(json!({}), (-2, -1)); 64]).collect()
}

#[track_caller]
fn judge(calls: &[Call]) -> Findings {
    let findings = judge_as(Model::Properties, calls);
    for example in &findings.examples {
        let words = format!("{} {:?}", example.rule, example.proof);
        assert!(!words.contains("stamp") && example.proof.len() > 1, "{words}");
        assert_ne!(example.expected, example.found, "{}", lines("d", calls));
        assert_ne!(leaves(&example.expected_doc), leaves(&example.found_doc), "{}", lines("d", calls));
    }
    findings
}

#[test]
fn short_documents_get_the_verdict_of_a_full_search() {
    for (plain, writes) in [(true, 1..6), (false, 1..9)] {
        for_many_seeds(|rng| {
            let calls = patches_and_reads(rng, plain, false, writes.clone());
            let (findings, valid) = (judge(&calls), is_linearizable_at(&calls, ALL_PATHS));
            assert_eq!(findings.anomalies.is_empty(), valid, "{}", lines("d", &calls));
            assert_eq!(findings.inexact, [""; 0]);
            if end_state_only(&calls).is_some_and(|end| !is_linearizable_at(&end, ALL_PATHS)) {
                assert!(shows_wrong_end(&findings), "{}", lines("d", &calls));
            }
            valid
        });
    }
}

#[test]
fn long_documents_raise_no_false_alarm_and_are_exact_on_unique_values() {
    for plain in [true, false] {
        for_many_seeds(|rng| {
            let calls = patches_and_reads(rng, plain, false, 1..7);
            let (findings, valid) = (judge(&lengthened(&calls)), is_linearizable_at(&calls, ALL_PATHS));
            let is_wrong_alone = |path: &&[&str]| {
                let writes = calls.iter().filter(|call| call.f == "write" && call.outcome != Outcome::Fail);
                let values: Vec<_> = writes.filter_map(|write| effect(write, path)).collect();
                let is_unique = |value: &&Value| values.iter().filter(|other| other == &value).count() == 1;
                values.iter().all(|value| !value.is_null() && is_unique(value))
                    && !is_linearizable_at(&calls, &[path])
            };
            if valid || ALL_PATHS.iter().any(is_wrong_alone) {
                assert_eq!(findings.anomalies.is_empty(), valid, "{}", lines("d", &calls));
            }
            valid
        });
    }
}

#[test]
fn a_write_sent_after_another_was_acknowledged_wins_and_of_two_that_overlap_either_may() {
    let ending_at = |x: i64, second| {
        judge(&[
            write(json!({"x": 1}), (0, 2)),
            write(json!({"x": 2}), second),
            read(json!({"x": x}), (8, 9)),
        ])
    };
    for (x, second) in [(1, (2, 4)), (2, (2, 4)), (2, (3, 4))] {
        assert_eq!(kinds(&ending_at(x, second)), [""; 0]);
    }
    let lost = &ending_at(1, (3, 4)).examples[0];
    assert_eq!((lost.kind, &lost.expected, &lost.found), (AnomalyKind::StaleValue, &json!(2), &json!(1)));
    assert_eq!(lost.proof[0], "A sets x = 1, and was acknowledged before B was sent.");
}

#[test]
fn two_reads_that_disagree_do_not_prove_a_wrong_end() {
    let (one, two) = (json!({"x": 1}), json!({"x": 2}));
    let calls =
        [write(one.clone(), (0, 2)), write(two.clone(), (1, 3)), read(two, (4, 5)), read(one, (6, 7))];
    for findings in [judge(&calls), judge(&lengthened(&calls))] {
        assert_eq!(kinds(&findings), ["stale-read"]);
        assert_eq!(findings.examples[0].proof.last().unwrap(), "So r1 or r2 is wrong.");
    }
}

#[test]
fn an_end_that_mixes_two_writes_is_wrong_in_a_document_of_any_length() {
    let calls = [
        write(json!({"x": 1, "y": 1}), (0, 2)),
        write(json!({"x": 2, "y": 2}), (1, 3)),
        read(json!({"x": 1, "y": 2}), (4, 5)),
    ];
    assert_eq!(kinds(&judge(&calls)), ["stale-value"]);
    assert_eq!(kinds(&judge(&lengthened(&calls))), ["stale-value"]);
}

#[test]
fn twelve_operations_that_all_overlap_are_decided_on_many_keys() {
    let patch = |write: u32| {
        Value::from_iter(
            (0..200_u32)
                .filter(|key| (key * key + key * write) % 7 < 4)
                .map(|key| (format!("k{key}"), (key / 3 + write * write) % 2)),
        )
    };
    let mut calls: Vec<_> = (0..11).map(|number| write(patch(number), (0, 1))).collect();
    let mut end = json!({});
    [4, 9, 0, 2, 7, 10, 1, 5, 3, 8, 6]
        .iter()
        .for_each(|&number| lostwrite::internal::merge(&mut end, &patch(number)));
    calls.push(read(end, (2, 3)));
    let findings = judge(&calls);
    assert_eq!((kinds(&findings).len(), findings.inexact.len()), (0, 0));
}
