//! Histories as people really save them, and bad ones.

use lostwrite::internal::{History, Layout, Model, Options, check};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::{judge_text, kinds, lines, read, write};

const INVOKE: &str = r#"{"type":"invoke","process":0,"f":"write","doc":"d","ts":1,"value":{"x":1}}"#;
const OK: &str = r#"{"type":"ok","process":0}"#;

const EDN: &str = r#"; A stale read.
[{:process 0, :type :invoke, :f :write, :value 1} {:process 0, :type :ok, :f :write, :value 1}
 {:process :nemesis, :type :info, :f :start, :value [:isolated {"n1" #{"n2"}}]}
 #jepsen.history.Op{:process 1, :type :invoke, :f :cas, :value [1 2], :at #inst "2020-01-01T00:00:00Z"}
 {:process 1, :type :ok, :f :cas,
  :value [1 2]}
 #_{:process 2, :type :invoke, :f :write, :value 1}
 {:process 3, :type :invoke, :f :write, :value 3}
 {:process 0, :type :invoke, :f :read, :value nil} {:process 0, :type :ok, :f :read, :value 1}]
"#;

fn sample() -> String {
    let doc = json!({"温度": -24.5, "on": true, "list": [1e-7, "\"\u{1}"]});
    lines("d", &[write(1, doc.clone(), (0, 1)), write(2, json!({"on": false}), (2, 3)), read(doc, (4, 5))])
}

#[track_caller]
fn refusal(lines: &[&str]) -> String {
    format!("{:#}", judge_text(&lines.join("\n")).unwrap_err())
}

#[test]
fn the_way_a_file_was_saved_makes_no_difference() {
    for clean in [sample(), EDN.to_owned()] {
        let expected = judge_text(&clean).unwrap();
        assert_eq!(expected.violating_docs.len(), 1);
        let bom = format!("\u{feff}{clean}");
        for saved in
            [clean.replace('\n', "\r\n"), bom, clean.replace('\n', "\n \n"), clean.trim_end().to_owned()]
        {
            assert_eq!(judge_text(&saved).unwrap(), expected, "{saved}");
        }
    }
}

#[test]
fn joined_logs_may_each_have_a_header_and_fields_of_their_own() {
    let writer = r#"{"type":"header","format":1,"time":"noon"}
        {"type":"invoke","process":"w","f":"write","doc":7,"ts":1,"value":{"x":1},"time":5,"host":{"a":[]}}
        {"type":"ok","process":"w","time":6}"#;
    let reader = r#"{"type":"header"}
        {"value":null,"type":"invoke","process":1,"f":"read","doc":7,"time":1}
        {"type":"ok","process":1,"value":null,"time":2}
        {"type":"invoke","process":1,"f":"read","doc":"7","time":7}
        {"type":"ok","process":1,"value":{"\u0078":1.0},"time":8}"#;
    let findings = judge_text(&format!("{writer}\n\u{feff}{reader}")).unwrap();
    assert_eq!((findings.operations, kinds(&findings).len(), findings.inconclusive.len()), (3, 0, 0));
}

#[test]
fn a_file_may_be_cut_off_anywhere() {
    let text = sample();
    for length in 0..=text.len() {
        let kept = &text.as_bytes()[..length];
        let history = History::parse("test", kept).unwrap_or_else(|error| panic!("at {length}: {error}"));
        let whole = length == 0 || kept.ends_with(b"\n") || text.as_bytes()[length] == b'\n';
        assert_eq!(history.warnings.len(), usize::from(!whole), "at {length}");
    }
    let history = History::parse("test", &EDN.as_bytes()[..EDN.len() - 6]).unwrap();
    assert_eq!(history.warnings, ["test, line 9: the last line is cut off, and was left out"]);
}

#[test]
fn a_bad_line_is_named() {
    let invoke = |from: &str, to: &str| INVOKE.replace(from, to);
    let deep = format!("{}1{}", "[".repeat(101), "]".repeat(101));
    let cases: &[(&[&str], &str)] = &[
        (&[INVOKE, &OK[..9], OK], "line 2: bad JSON"),
        (&[INVOKE, "oops"], "line 2: expected a JSON object"),
        (&["", OK], "line 2: process 0 completes an operation that it has not invoked"),
        (&[INVOKE, INVOKE], "line 2: process 0 invokes an operation while the one on line 1 is still open"),
        (
            &[INVOKE, r#"{"type":"ok","process":0,"time":1}"#],
            "line 2: this line has a `time`, but line 1 has none",
        ),
        (&[INVOKE, r#"{"type":"ok","process":0,"doc":"e"}"#], "line 2: its `doc` differs"),
        (&[INVOKE, r#"{"type":"done","process":0}"#], "line 2: `type` must be invoke, ok, fail or info"),
        (&[&invoke("write", "read"), OK], "line 2: a read's `ok` needs a `value`"),
        (&[&invoke(r#""ts":1"#, r#""ts":1.5"#)], "line 1: `ts` must be an integer"),
        (&[INVOKE, OK, &invoke(r#""ts":1,"#, "")], "line 3: a write needs `ts` if any other has one"),
        (&[&invoke(r#""d""#, "[1]")], "line 1: `doc` must be a string, or an integer"),
        (&[&invoke(r#""doc":"d","#, "")], "line 1: an invoke needs `doc`"),
        (&[&invoke(r#""x":1"#, r#""x":1,"x":2"#)], r#"line 1: the key "x" appears twice"#),
        (&[&invoke(r#"{"x":1}"#, &deep)], "line 1: the value is nested more than 100 levels deep"),
        (&[r#"{"type":"header","format":2}"#], "line 1: format 2 is newer than this lostwrite reads"),
        (&["[{:process 0, :type :invoke, :f :read}", "{:process 0 :type :ok)]"], "line 2: bad EDN"),
        (&["{:process 0, :type :invoke, :f :read", "{:process 0 :type :ok}"], "line 1: bad EDN"),
    ];
    for (lines, expected) in cases {
        let message = refusal(lines);
        assert!(message.starts_with(&format!("test, {expected}")), "{message}");
    }
}

#[test]
fn the_first_bad_line_of_a_long_file_is_the_one_named() {
    let pairs = format!("{INVOKE}\n{OK}\n").repeat(5000);
    assert!(refusal(&[&pairs, &OK[..9], &pairs, "oops"]).starts_with("test, line 10002: "));
}

#[test]
fn an_endless_line_is_refused() {
    let endless = std::io::BufReader::new(std::io::repeat(b'x'));
    let error = History::from_reader("test", endless, 0, Layout::default()).unwrap_err();
    assert_eq!(error.to_string(), "test, line 1: the line is longer than 32 MiB");
}

#[test]
fn what_clojure_prints_is_read_and_told_apart() {
    let printed = [
        r#""key \b\f""#,
        r#""caf\u00e9""#,
        "[3N 1.5M -2 1.0E10 3/4]",
        "123456789012345678901234567890N",
        "123456789012345678901234567891N",
        "##Inf",
        "##NaN",
        r#"#"mon\"go\d+""#,
        "#'clojure.core/inc",
        r#"#object["[B" 0x51abf713 "[B@51abf713"]"#,
        r#"#error {:cause "x" :trace [[jepsen.core$run_BANG_$fn__1 invoke "core.clj" 3]]}"#,
        r#"#:db{:id 1, [1 2] #{:a "b"}}"#,
        r"[\a \newline \] \;]",
        "(nil true #_ignored ^:meta sym ; comment\n)",
    ];
    let violations = |written: &str, read: &str| {
        let text = format!(
            "{{:type :invoke :process 0 :f :write :value {written}}}
             {{:type :info :process :nemesis :f :start :value {written}}} {{:type :ok :process 0 :f :write}}
             {{:type :invoke :process 0 :f :read}} {{:type :ok :process 0 :f :read :value {read}}}"
        );
        kinds(&judge_text(&text).unwrap()).len()
    };
    for (written, read) in printed.iter().flat_map(|written| printed.map(|read| (*written, read))) {
        assert_eq!(violations(written, read), usize::from(written != read), "{written} {read}");
    }
    for (written, read) in [("3N", "3"), ("1.50M", "1.5"), ("#{1 2}", "#{2 1}"), (r#""\u00e9""#, r#""é""#)] {
        assert_eq!(violations(written, read), 0, "{written} {read}");
    }
}

#[test]
fn independent_keys_are_judged_apart_and_only_on_request() {
    let text = "{:process 0 :type :invoke :f :write :value [7 1]} {:process 0 :type :ok :f :write :value [7 1]}
        {:process 0 :type :invoke :f :cas :value [8 [nil 2]]} {:process 0 :type :ok :f :cas :value [8 [nil 2]]}
        {:process 0 :type :invoke :f :read :value [7 nil]} {:process 0 :type :ok :f :read :value [7 1]}
        {:process 0 :type :invoke :f :read :value [8 nil]} {:process 0 :type :ok :f :read :value [8 1]}";
    assert!(
        refusal(&[text]).contains("line 3: a read is invoked with a pair [key, null]; pass --independent")
    );
    let history = History::from_reader("test", text.as_bytes(), 0, Layout { independent: true }).unwrap();
    let findings = check(&history, &Options { model: Model::CasRegister, ..Options::default() }).unwrap();
    assert_eq!(findings.violating_docs, ["8"]);
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_bytes_cause_a_panic(
        is_edn: bool,
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..3_usize, prop_oneof![
            prop::collection::vec(any::<u8>(), 0..3),
            r#"[-0-9{}\[\]"\\:,#;e.\n]{0,3}|null|9223372036854775807"#.prop_map(String::into_bytes),
        ]), 1..4),
    ) {
        let mut bytes = if is_edn { EDN.to_owned() } else { sample() }.into_bytes();
        for (place, removed, inserted) in edits {
            let start = place.index(bytes.len() - removed);
            bytes.splice(start..start + removed, inserted);
        }
        for model in [Model::Properties, Model::Counter, Model::CasRegister] {
            let outcome = History::parse("test", &bytes).and_then(|history| check(&history, &Options { model, ..Options::default() }));
            prop_assert!(outcome.err().is_none_or(|error| error.to_string().starts_with("test")));
        }
    }
}
