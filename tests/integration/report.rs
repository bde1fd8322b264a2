//! The views of one run.

use std::path::Path;

use lostwrite::internal::{
    Cell, Comparison, Cost, Run, Summary, Sweep, Trend, html, junit, markdown, terminal,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::saved::*;

fn printed(summary: &Summary) -> String {
    anstream::adapter::strip_str(&terminal::run(summary, Some(Path::new("my runs/1")))).to_string()
}

fn swept(guard: &str, clients: usize, goodput: f64, attempts: f64) -> Cell {
    let cost = Cost {
        goodput,
        attempts_per_success: attempts,
        conflict_rate: 1.0 - 1.0 / attempts,
        attempts: [(attempts as u32, 1)].into(),
        ..Cost::default()
    };
    Cell {
        sweep: Some(Sweep { clients, write_share: Some(1.0) }),
        cost: Some(cost),
        ..passing(guard, "counter")
    }
}

fn of_every_sort() -> Summary {
    let mut run = summary([
        furnished(1, failing("mine", "overlapping")),
        furnished(2, passing("mine", "disjoint")),
        expected(losing("known", "overlapping"), &[]),
        expected(passing("known", "disjoint"), &[]),
        on("mysql", "9.1", unreachable("mine", "overlapping")),
        swept("retry", 1, 900.0, 1.0),
        swept("retry", 8, 300.0, 4.0),
        swept("lock", 8, 500.0, 1.0),
        Cell { number: 9, ..raced_actions().cells.remove(0) },
    ]);
    run.guards.insert("mine".into(), "format = 1".into());
    run.notes.push("a note".into());
    run
}

/// Every view, the HTML pages first.
fn views(run: &Summary, other: &Summary) -> Vec<String> {
    let comparison = Comparison::new(other, run, None).unwrap();
    let nights =
        [other, run].map(|run| (Run { name: run.seed.clone(), started: run.started }, run.cells.clone()));
    let trend = Trend::of(nights.into());
    vec![
        html::run(run).unwrap(),
        html::comparison(&comparison, [Path::new("../base"), Path::new("../new")]).unwrap(),
        html::trend(&trend, 30).unwrap(),
        junit::run(run).unwrap(),
        markdown::run(run),
        markdown::comparison(&comparison),
        terminal::run(run, None),
        terminal::comparison(&comparison, Path::new("."), None),
        terminal::trend(&trend, Path::new(".")),
    ]
}

#[test]
fn fifteen_guards_by_fifteen_workloads_fit_a_hundred_columns() {
    let name = |stem: &str, index: usize| format!("{stem:-<19}{index:02}");
    let cells = (0..225).map(|index| match (name("guard", index / 15), name("workload", index % 15)) {
        (guard, workload) if index == 17 => failing(&guard, &workload),
        (guard, workload) => passing(&guard, &workload),
    });
    let told = printed(&summary(cells));
    assert!(told.lines().all(|line| line.chars().count() <= 100), "{told}");
    let column = |start: String, mark: &str| {
        let line = told.lines().find(|line| line.trim_start().starts_with(&start)).unwrap();
        line.split(mark).next().unwrap().chars().count()
    };
    assert_eq!(column(name("guard", 1), "FAIL"), column(name("workload", 2), "┐"), "{told}");
}

#[test]
fn a_sweep_says_where_optimism_stops_paying() {
    let retrying = [(1, 1000.0, 1.0), (4, 900.0, 1.5), (16, 400.0, 6.0), (64, 100.0, 20.0)];
    let cells = retrying.into_iter().flat_map(|(clients, goodput, attempts)| {
        let broken = Cell { verdict: failing("", "").verdict, ..swept("unguarded", clients, 5000.0, 1.0) };
        [swept("retry", clients, goodput, attempts), swept("lock", clients, 500.0, 1.0), broken]
    });
    let told = printed(&summary(cells)).split_whitespace().collect::<Vec<_>>().join(" ");
    for claim in [
        "retry *1,000 *900 400 100 lock 500 500 *500 *500 unguarded FAIL 5,000",
        "ahead from 1 to 4 clients and behind from 16 to 64 clients",
        "Retrying backfires for retry from 16 clients",
    ] {
        assert!(told.contains(claim), "{claim}\n{told}");
    }
}

#[test]
fn a_policy_that_gives_up_writes_is_not_the_best() {
    let mut hasty = swept("hasty", 8, 900.0, 1.4);
    (hasty.findings.evidence.acknowledged_writes, hasty.findings.evidence.failed_writes) = (72, 28);
    let run = summary([hasty, swept("lock", 8, 500.0, 1.0)]);
    assert!(printed(&run).split_whitespace().collect::<Vec<_>>().join(" ").contains("hasty 900 lock *500"));
    assert!(html::run(&run).unwrap().contains("<figcaption>Writes given up"));
}

#[test]
fn a_counterexample_leads_even_if_the_history_lacks_its_kind() {
    let counterexamples = furnished(1, losing("g", "w")).counterexamples;
    let run = summary([Cell { counterexamples, ..failing("g", "w") }]);
    assert!(html::run(&run).unwrap().contains(r#"data-kind="lost-key" open"#));
    let told = printed(&run);
    assert!(told.find("replay:").unwrap() < told.find("In document").unwrap(), "{told}");
}

#[test]
fn runs_of_one_minute_have_names_of_their_own() {
    let run = |name: &str, second: i64| {
        let started = jiff::Timestamp::from_second(1_800_000_000 + second).unwrap();
        (Run { name: name.into(), started }, summary([passing("g", "w")]).cells)
    };
    let page =
        html::trend(&Trend::of(vec![run("a", 1), run("b", 2), run("c", 2), run("d", 60)]), 30).unwrap();
    for name in ["08:00:01 UTC<", "08:00 UTC (b)<", "08:00 UTC (c)<", "08:01 UTC<"] {
        assert!(page.contains(name), "{name}");
    }
}

#[test]
fn junit_is_green_only_if_the_run_passed() {
    let counts = |run: &Summary, counts: &str| {
        let xml = junit::run(run).unwrap();
        assert!(xml.lines().nth(1).unwrap().contains(counts), "{xml}");
    };
    counts(&of_every_sort(), r#"failures="3" errors="1""#);
    let good = summary([passing("a", "w"), expected(failing("b", "w"), &[])]);
    counts(&good, r#"failures="0" errors="0""#);
    counts(&Summary { interrupted: true, ..good }, r#"errors="1""#);
    counts(&summary([]), r#"errors="1""#);
}

#[test]
fn every_link_within_the_page_leads_to_one_place() {
    let page = html::run(&of_every_sort()).unwrap();
    let links: Vec<_> = page.split("href=\"#").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    for wanted in (1..=9)
        .map(|number| format!("cell-{number}"))
        .chain(["cell-1-stale-value-1".into(), "guard-1".into()])
    {
        assert!(links.contains(&wanted.as_str()), "nothing links to {wanted}");
    }
    for link in links {
        assert_eq!(page.matches(&format!(" id=\"{link}\"")).count(), 1, "{link}");
    }
}

#[test]
fn a_large_run_stays_under_five_megabytes_and_explains_every_failure() {
    let cells = (1..=600).map(|number| {
        let (guard, workload) = (format!("guard-{}", number / 15), format!("workload-{}", number % 15));
        furnished(
            number,
            if number % 2 == 0 { failing(&guard, &workload) } else { passing(&guard, &workload) },
        )
    });
    let page = html::run(&summary(cells)).unwrap();
    assert!(page.len() < 5_000_000, "{}", page.len());
    assert!((2..=600).step_by(2).all(|number| page.contains(&format!("id=\"cell-{number}-stale-value-1\""))));
    assert!(page.contains("left out to keep this page small"));
}

/// The JSON pointer of everything inside a value.
fn places(value: &Value, at: &str) -> Vec<String> {
    let inner: Vec<(String, &Value)> = match value {
        Value::Object(members) => {
            members.iter().map(|(key, member)| (format!("{at}/{key}"), member)).collect()
        }
        Value::Array(items) => {
            items.iter().take(12).enumerate().map(|(index, item)| (format!("{at}/{index}"), item)).collect()
        }
        _ => Vec::new(),
    };
    inner.into_iter().flat_map(|(at, value)| places(value, &at).into_iter().chain([at])).collect()
}

#[test]
fn users_text_stays_text_in_every_view() {
    const ODD: &str = "温度\"'><img src=x>]]>[a](b)\u{1b}]0;x\u{7}\u{9b}\r\u{202e}";
    let run = of_every_sort();
    let mut tree = serde_json::to_value(&run).unwrap();
    tree["cells"][0] = json!(furnished(1, checked("mine", "overlapping", &history(ODD, json!("old")))));
    for place in places(&tree, "") {
        let Some(Value::String(text)) = tree.pointer(&place).cloned() else { continue };
        *tree.pointer_mut(&place).unwrap() = json!(format!("{text}{ODD}"));
        if serde_json::from_value::<Summary>(tree.clone()).is_err() {
            *tree.pointer_mut(&place).unwrap() = json!(text);
        }
    }
    for (index, view) in views(&serde_json::from_value(tree).unwrap(), &run).iter().enumerate() {
        assert!(view.contains("温度"), "view {index}");
        assert!(
            !view.contains("\u{1b}]") && !view.contains(['\u{7}', '\u{9b}', '\r', '\u{202e}']),
            "view {index}"
        );
        let markup = match index {
            0..=3 => view.clone(),
            4 | 5 => {
                view.lines().filter(|line| !line.starts_with("    ")).collect::<String>().replace("\\<", "")
            }
            _ => continue,
        };
        assert!(!markup.contains("<img"), "view {index}");
    }
}

fn odd_value() -> impl Strategy<Value = Value> {
    prop::sample::select(vec![
        json!(null),
        json!(0),
        json!(1),
        json!(-1),
        json!(i64::MAX),
        json!(i64::MIN),
        json!(u64::MAX),
        json!(u32::MAX),
        json!(1e308),
        json!(-1e308),
        json!(5e-324),
        json!(""),
        json!("é".repeat(300)),
        json!("read"),
        json!("fail"),
        json!("info"),
        json!("context"),
        json!("../x"),
        json!([]),
        json!({}),
        json!({ "": { "a": [1.5] } }),
        json!(true),
    ])
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 64, ..Config::default() })]

    /// Edits that the reader refuses are undone, so that every case reaches the views.
    #[test]
    fn whatever_is_read_can_be_shown_and_reads_back_the_same(
        edits in prop::collection::vec((any::<prop::sample::Index>(), odd_value()), 0..150),
    ) {
        let original = Summary { started: jiff::Timestamp::default(), ..of_every_sort() };
        let mut tree = serde_json::to_value(&original).unwrap();
        let (places, mut run) = (places(&tree, ""), original.clone());
        for (place, value) in edits {
            let Some(slot) = tree.pointer_mut(place.get::<String>(&places)).filter(|_| place.get::<String>(&places) != "/cells") else { continue };
            let before = std::mem::replace(slot, value);
            match Summary::parse(&tree.to_string()) {
                Ok(read) => run = read,
                Err(_) => *tree.pointer_mut(place.get::<String>(&places)).unwrap() = before,
            }
        }
        prop_assert!(views(&run, &original).iter().all(|view| !view.is_empty()));
        prop_assert_eq!(Summary::parse(&serde_json::to_string(&run).unwrap()).unwrap(), run);
    }

    #[test]
    fn damaged_bytes_are_refused_or_shown(
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..3),
        cut in prop::option::of(any::<prop::sample::Index>()),
    ) {
        let original = Summary { started: jiff::Timestamp::default(), ..summary([failing("g", "w")]) };
        let mut bytes = serde_json::to_vec(&original).unwrap();
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        match Summary::load(file.path()) {
            Ok(run) => prop_assert!(cut.is_none() && views(&run, &original).iter().all(|view| !view.is_empty())),
            Err(error) => prop_assert!(error.to_string().contains(file.path().to_str().unwrap())),
        }
    }
}
