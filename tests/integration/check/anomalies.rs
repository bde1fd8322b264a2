//! Each anomaly by name, with its proof, and the evidence that a pass rests on.

use lostwrite::internal::Outcome::{Fail, Info};
use lostwrite::internal::{AnomalyKind, Budget, Findings, History, Model, Options, Role, check};
use serde_json::json;

use super::{Call, add, judge_as, judge_text, kinds, lines, read, write};

fn judge(calls: &[Call]) -> Findings {
    judge_text(&lines("d", calls)).unwrap()
}

#[track_caller]
fn assert_proof(calls: &[Call], kind: &str, proof: &[&str]) {
    let findings = judge(calls);
    assert_eq!(kinds(&findings), [kind]);
    assert_eq!(findings.examples[0].proof, proof);
}

#[test]
fn a_stale_value_names_both_writes_and_both_documents() {
    let findings = judge(&[
        write(2, json!({"fan": {"mode": "b"}}), (0, 1)),
        write(1, json!({"fan": {"mode": "a"}, "speed": 0}), (2, 3)),
        read(json!({"fan": {"mode": "a"}, "speed": 0}), (4, 5)),
    ]);
    let [example] = &findings.examples[..] else { panic!("{findings:?}") };
    assert_eq!((example.kind, example.path.join("/")), (AnomalyKind::StaleValue, "fan/mode".to_owned()));
    assert_eq!((&example.expected, &example.found), (&json!("b"), &json!("a")));
    assert_eq!(example.expected_doc, json!({"fan": {"mode": "b"}, "speed": 0}));
    let cast: Vec<_> = example.operations.iter().map(|op| (op.label.as_str(), op.role)).collect();
    assert_eq!(cast, [("B", Role::Expected), ("A", Role::Found), ("r1", Role::Witness)]);
    assert_eq!(findings.anomalies_by_key["fan.mode"], 1);
    assert_eq!((findings.evidence.late_arrivals, findings.evidence.overlaps), (1, 0));
}

#[test]
fn a_wrong_end_state_is_named_by_what_is_wrong() {
    let older = write(1, json!({"t": {"x": 1}}), (0, 1));
    let ending = |newer: Call, doc| kinds(&judge(&[older.clone(), newer, read(doc, (4, 5))]));
    let newer = |patch| write(2, patch, (2, 3));
    assert_eq!(ending(newer(json!({"y": 1})), json!({"y": 1, "t": {}})), ["lost-key"]);
    assert_eq!(ending(newer(json!({"t": null})), json!({"t": {"x": 1}})), ["resurrected-key"]);
    assert_eq!(ending(newer(json!({"y": 1})), json!({"y": "1", "t": {"x": 1}})), ["phantom-value"]);
    assert_eq!(
        ending(newer(json!({"y": 1})).ended(Fail), json!({"y": 1, "t": {"x": 1}})),
        ["failed-write-visible"]
    );
    let half_landed = newer(json!({"y": 1, "t": {"x": 2}})).ended(Info);
    assert_eq!(ending(half_landed, json!({"y": 1, "t": {"x": 1}})), ["stale-value"]);
}

#[test]
fn an_unknown_write_counts_once_it_is_seen() {
    let calls = [
        write(1, json!({"x": 1}), (0, 1)).ended(Info),
        read(json!({"x": 1}), (2, 3)),
        read(json!({}), (4, 5)),
    ];
    let proof = [
        "A sets x = 1.",
        "r1 shows A, and ended before r2 began.",
        "Yet the final read r2 has no value at x, and no write as new as A removes it.",
    ];
    assert_proof(&calls, "lost-key", &proof);

    let delete = write(2, json!({"x": null}), (2, 3)).ended(Info);
    let calls =
        [write(1, json!({"x": 1}), (0, 1)), delete, read(json!({}), (4, 5)), read(json!({"x": 1}), (6, 7))];
    assert_eq!(kinds(&judge(&calls)), ["resurrected-key"]);
}

#[test]
fn reads_that_no_one_order_explains_are_torn() {
    let calls =
        [write(1, json!({"x": 1}), (1, 2)), write(2, json!({"y": 2}), (3, 4)), read(json!({"y": 2}), (0, 5))];
    let proof = [
        "A sets x = 1.",
        "A was acknowledged before B was sent, and r1 shows B.",
        "Yet r1 has no value at x, and no write as new as A removes it.",
    ];
    assert_proof(&calls, "torn-read", &proof);

    let half = |span| read(json!({"x": 1}), span);
    assert_eq!(
        kinds(&judge(&[write(1, json!({"x": 1, "y": 1}), (0, 9)), half((1, 2)), half((3, 4))])),
        ["torn-read"]
    );
}

#[test]
fn a_final_read_that_only_disagrees_with_an_overlapping_one_has_lost_nothing() {
    for (x, y) in [(1, 2), (2, 1)] {
        let calls = [
            write(x, json!({"x": 1}), (0, 1)),
            write(y, json!({"y": 2}), (0, 1)).ended(Info),
            read(json!({"y": 2}), (0, 5)),
            read(json!({"x": 1}), (4, 6)),
            read(json!({"x": 1}), (2, 3)),
        ];
        assert_eq!(kinds(&judge(&calls[..4])), ["torn-read"]);
        assert_eq!(kinds(&judge(&calls)), ["torn-read"]);
    }
}

#[test]
fn the_end_state_holds_the_whole_of_each_unknown_write_that_it_implies() {
    // Only once the second write has landed is the third the one source of `same`.
    let calls = [
        write(1, json!({"same": 0}), (0, 1)),
        write(2, json!({"a": 1, "same": 1}), (0, 1)).ended(Info),
        write(3, json!({"b": 1, "same": 0}), (0, 1)).ended(Info),
        read(json!({"a": 1, "same": 0}), (2, 3)),
    ];
    assert_eq!(kinds(&judge(&calls)), ["lost-key"]);
}

fn allowing_stale_reads(calls: &[Call]) -> Findings {
    let history = History::parse("test", lines("d", calls).as_bytes()).unwrap();
    check(
        &history,
        &Options { allow: vec![AnomalyKind::StaleRead, AnomalyKind::TornRead], ..Options::default() },
    )
    .unwrap()
}

#[test]
fn allowing_stale_reads_hides_no_wrong_end_state() {
    let start = [write(1, json!({"x": 1}), (0, 1)), read(json!({}), (2, 3))];
    let ending = |last| allowing_stale_reads(&[&start[..], &[last]].concat());
    let healed = ending(read(json!({"x": 1}), (4, 5)));
    assert_eq!((kinds(&healed), healed.violating_docs.len()), (vec!["stale-read".to_owned()], 0));
    assert_eq!(ending(read(json!({}), (4, 5))).violating_docs, ["d"]);
    assert!(
        ending(write(2, json!({"y": 1}), (4, 5))).inconclusive[0].contains("no document has a final read")
    );
}

#[test]
fn a_history_with_no_write_read_back_is_inconclusive() {
    let patch = write(1, json!({"x": 1}), (0, 2));
    assert_eq!(judge(&[patch.clone(), read(json!({"x": 1}), (2, 3))]).inconclusive.len(), 1);
    assert_eq!(judge(&[patch.clone().ended(Fail), read(json!({}), (3, 4))]).inconclusive.len(), 1);
    assert_eq!(judge(&[patch, read(json!({"x": 1}), (3, 4))]).inconclusive.len(), 0);
}

#[test]
fn the_reason_for_an_inexact_check_is_given() {
    let reasons =
        |ts, patch| judge(&[write(1, json!({"x": 1}), (0, 1)), write(ts, patch, (2, 3))]).inexact.join(";");
    assert_eq!(reasons(1, json!({"y": 1})), "");
    assert_eq!(reasons(1, json!({"x": 2})), "some writes to one key have equal timestamps");
    assert_eq!(reasons(2, json!({"x": 1.0})), "some keys are written twice with the same value");
    assert_eq!(reasons(2, json!({"x": null})), "some keys are deleted");
    assert_eq!(reasons(2, json!({"x": {"y": 1}})), "some keys change between a value and an object");
}

#[test]
fn powers_of_four_tell_which_add_went_wrong() {
    let ending = |second: Call, sum| [add(1, (0, 1)), second, read(json!(sum), (4, 5))];
    let proof = [
        "A adds 1, an amount that can be told apart in any sum.",
        "A was acknowledged before r1 began.",
        "Yet the final read r1 shows 4, which lacks A.",
    ];
    assert_proof(&ending(add(4, (2, 3)).ended(Info), 4), "lost-update", &proof);
    assert_eq!(kinds(&judge(&ending(add(4, (2, 3)), 9))), ["duplicate-update"]);
    assert_eq!(kinds(&judge(&ending(add(4, (2, 3)).ended(Fail), 5))), ["failed-write-visible"]);
    assert_eq!(kinds(&judge(&ending(add(4, (2, 3)), 21))), ["phantom-value"]);
}

#[test]
fn bounds_judge_other_amounts() {
    let ending = |sum| {
        kinds(&judge(&[add(-10, (0, 1)), add(-10, (0, 1)), add(-10, (2, 3)).ended(Fail), read(sum, (4, 5))]))
    };
    assert_eq!(ending(json!(-20.0)), [""; 0]);
    assert_eq!(ending(json!(null)), ["lost-update"]);
    assert_eq!(ending(json!(-30)), ["failed-write-visible"]);
    assert_eq!(ending(json!(-40)), ["duplicate-update"]);
    assert_eq!(ending(json!(-15)), ["phantom-value"]);
    assert_eq!(ending(json!("-20")), ["phantom-value"]);
}

#[test]
fn two_successes_from_one_state_conflict_unless_the_value_can_come_back() {
    let from_zero = |amount| Call { saw: Some(0), ..add(amount, (0, 9)) };
    assert_eq!(kinds(&judge(&[from_zero(1), from_zero(1)])), ["missed-conflict"]);
    assert_eq!(kinds(&judge(&[from_zero(1), from_zero(1).ended(Info)])), [""; 0]);
    assert_eq!(kinds(&judge(&[from_zero(1), add(-1, (0, 9)), from_zero(1)])), [""; 0]);
}

#[test]
fn documents_and_counters_can_share_a_history() {
    let document = lines("d", &[write(1, json!({"x": 1}), (0, 1)), read(json!({}), (2, 3))]);
    let counter = lines("c", &[add(4, (0, 1)), read(json!(0), (2, 3))]);
    assert_eq!(kinds(&judge_text(&(document + &counter)).unwrap()), ["lost-key", "lost-update"]);
}

#[test]
fn many_documents_are_all_counted_but_few_are_explained() {
    let calls = [write(1, json!({"x": 1}), (0, 1)), read(json!({}), (2, 3))];
    let names: Vec<_> = (0..9000).map(|doc| format!("d{doc}")).collect();
    let template = lines("DOC", &calls);
    let mut findings =
        judge_text(&names.iter().map(|name| template.replace("DOC", name)).collect::<String>()).unwrap();
    assert_eq!(findings.violating_docs, names);
    findings.absorb(judge(&calls));
    assert_eq!(findings.examples.iter().map(|example| &example.doc).collect::<Vec<_>>(), ["d0", "d1", "d2"]);
    assert_eq!((findings.anomalies[&AnomalyKind::LostKey], findings.evidence.docs), (9001, 9001));
}

/// Rounds in which writes of different values overlap, each followed by a read that one order explains.
fn busy_register(rounds: i64) -> Vec<Call> {
    let round = |round: i64| {
        let span = (4 * round, 4 * round + 1);
        let calls = (0..8).flat_map(move |value| ["write", "read"].map(|f| Call::new(f, json!(value), span)));
        calls.chain([read(json!(round % 8), (4 * round + 2, 4 * round + 3))])
    };
    (0..rounds).flat_map(round).collect()
}

#[test]
fn a_late_fault_in_a_long_register_history_is_found_and_explained() {
    let mut calls = busy_register(30);
    assert_eq!(kinds(&judge_as(Model::CasRegister, &calls)), [""; 0]);
    calls.extend([Call::new("write", json!(1), (900, 901)), read(json!(2), (902, 903))]);
    let example = &judge_as(Model::CasRegister, &calls).examples[0];
    assert_eq!(
        (example.kind, &example.expected, &example.found),
        (AnomalyKind::NotLinearizable, &json!(1), &json!(2))
    );
    assert_eq!(example.proof.last().unwrap(), "Yet r1 read 2.");
}

#[test]
fn a_register_may_have_hundreds_of_operations_in_flight() {
    let ending = |value: i64| {
        let writes = (0..300).map(|client| Call::new("write", json!(client % 3), (0, 1)));
        judge_as(
            Model::CasRegister,
            &writes.chain([read(json!(1), (2, 3)), read(json!(value), (4, 5))]).collect::<Vec<_>>(),
        )
    };
    assert_eq!((kinds(&ending(1)).len(), ending(1).inconclusive.len()), (0, 0));
    assert_eq!(kinds(&ending(2)), ["not-linearizable"]);
}

#[test]
fn a_search_that_outgrows_its_budget_is_inconclusive() {
    let history = History::parse("test", lines("d", &busy_register(300)).as_bytes()).unwrap();
    let budget = Budget { memory_bytes: 1, ..Budget::default() };
    let findings =
        check(&history, &Options { model: Model::CasRegister, budget, ..Options::default() }).unwrap();
    assert_eq!(findings.inconclusive, [r#"the search ran out of memory on "d""#]);
}
