//! What the recorder writes, and what is measured from it.

use std::time::{Duration, Instant};

use lostwrite::internal::{Change, Completion, CostMeter, History, Outcome, Recorder, Timeline};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::{add, lines};

fn any_json() -> impl Strategy<Value = Value> {
    let fraction = any::<f64>().prop_filter("not whole", |number| number.fract() != 0.0);
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        fraction.prop_map(Value::from),
        "(?s).{0,6}".prop_map(Value::from),
    ];
    scalar.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec(("(?s).{0,3}", inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn what_is_recorded_reads_back_the_same(doc in "(?s).{0,6}", error in "(?s).{0,6}", ts: i64, saw: i64, value in any_json()) {
        let recorder = Recorder::in_memory();
        recorder.invoke(0, &doc, Some(&Change::Patch { ts, value: value.clone() }));
        recorder.invoke(1, &doc, None);
        recorder.invoke(2, &doc, Some(&Change::Add { value: ts }));
        recorder.complete(2, &Completion { saw: Some(saw), attempts: Some(3), ..Completion::new(Outcome::Ok) });
        let returned = Some(value.clone()).filter(|value| !value.is_null());
        recorder.complete(1, &Completion { value: returned, ..Completion::new(Outcome::Ok) });
        recorder.complete(0, &Completion { error: Some(error.clone()), applied: Some(false), ..Completion::new(Outcome::Fail) });

        let history = History::parse("test", &recorder.bytes()).unwrap();
        let [write, read, add] = history.ops() else { panic!("{history:?}") };
        prop_assert_eq!(history.doc_name(0), doc);
        prop_assert_eq!((write.ts(), write.outcome, write.applied), (Some(ts), Outcome::Fail, Some(false)));
        prop_assert_eq!(history.error(write), Some(error.as_str()));
        prop_assert_eq!([history.value(write), history.value(read)], [value.clone(), value]);
        prop_assert_eq!((history.integer(add), add.saw(), add.attempts.map(u32::from)), (Some(ts.into()), Some(saw), Some(3)));
    }
}

#[test]
fn lines_reach_the_file_while_the_run_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("history.jsonl");
    let recorder = Recorder::to_file(&path, json!({"model": "counter"})).unwrap();
    recorder.fault("pause", true);
    recorder.invoke(0, "c", Some(&Change::Add { value: 1 }));
    let patience = Instant::now() + Duration::from_secs(30);
    while History::read(&path).unwrap().ops().is_empty() {
        assert!(Instant::now() < patience, "nothing was flushed");
        std::thread::sleep(Duration::from_millis(10));
    }
    let history = History::read(&path).unwrap();
    assert_eq!(history.header, json!({"type": "header", "format": 1, "model": "counter"}));
    assert_eq!((history.ops()[0].outcome, history.faults[0].end), (Outcome::Info, history.ops()[0].invoked));
}

#[test]
fn cost_counts_refused_attempts_and_latency() {
    let mut calls: Vec<_> = (1..=100).map(|millis| add(1, (0, millis * 1_000_000))).collect();
    calls[0].outcome = Outcome::Fail;
    let text = lines("c", &calls).replacen(r#""type":"ok""#, r#""type":"ok","attempts":26"#, 1);
    let history = History::parse("test", text.as_bytes()).unwrap();
    let mut meter = CostMeter::default();
    meter.add(&history);
    meter.add(&history);
    let cost = meter.cost();
    assert_eq!((cost.seconds, cost.goodput, cost.throughput), (0.2, 990.0, 1000.0));
    assert_eq!((cost.conflict_rate, cost.attempts_per_success), (26.0 / 125.0, 125.0 / 99.0));
    let latency = cost.latency_ms;
    for (measured, exact) in
        [(latency.p50, 50.0), (latency.p95, 95.0), (latency.p99, 99.0), (latency.max, 100.0)]
    {
        assert!((exact..exact * 1.01).contains(&measured), "{measured} for {exact}");
    }
    assert_eq!(
        Timeline::of(&history).throughput.iter().map(|rate| rate.round()).collect::<Vec<_>>(),
        [1000.0; 5]
    );
}
