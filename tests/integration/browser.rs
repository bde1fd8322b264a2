//! Reports in real browsers.

mod chromium;
mod firefox;
mod page;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use lostwrite::internal::{Cell, Cost, Summary, Sweep, html};
use serde_json::json;

use self::chromium::{Chromium, HOST};
use self::firefox::Firefox;
use self::page::Browser;
use crate::saved::*;
use crate::support::lostwrite;

const FITS_THE_WINDOW: &str = "document.documentElement.scrollWidth <= innerWidth";

/// Cell 1 has a `stale-value` with a counterexample, and a `lost-key`. Cell 2 has only a `stale-value`.
fn fixed_run() -> Summary {
    let mut both = furnished(1, failing("mine", "overlapping"));
    both.findings.absorb(losing("mine", "overlapping").findings);
    let swept = |guard, clients| Cell {
        sweep: Some(Sweep { clients, write_share: None }),
        cost: Some(Cost { goodput: 100.0, ..Cost::default() }),
        ..passing(guard, "counter")
    };
    let wide = (0..12).map(|workload| passing(&"g".repeat(64), &format!("workload{workload}")));
    let cells = [both, costing(50.0, failing("mine", "ties")), costing(50.0, losing("other", "ties"))];
    summary(
        cells
            .into_iter()
            .chain([swept("mine", 1), swept("mine", 2), swept("lock", 1), swept("lock", 2)])
            .chain(wide),
    )
}

fn rendered(folder: &Path) -> PathBuf {
    save(&folder.join("run"), &fixed_run());
    lostwrite(folder, "report run").exits(1);
    folder.join("run/report.html")
}

/// Answers every request with the page, and gives its address.
fn serve(page: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{HOST}:{}/report.html", listener.local_addr().unwrap().port());
    let reply = format!("HTTP/1.0 200 OK\r\ncontent-type: text/html\r\n\r\n{page}");
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            BufReader::new(&connection).lines().map_while(Result::ok).find(String::is_empty);
            connection.write_all(reply.as_bytes()).ok();
        }
    });
    address
}

#[test]
#[ignore = "needs chromium"]
fn a_cell_opens_on_its_counterexample_which_can_be_replayed() {
    let here = tempfile::tempdir().unwrap();
    let here = here.path();
    lostwrite(here, "run --guard unguarded-counter --guard locked-counter --seed 1 --out run").exits(1);
    let mut browser = Chromium::start(&here.join("profile"));
    browser.open(&here.join("run/report.html"), "");
    browser.sees(".conflict", 0);
    browser.click(".matrix a.fail");
    browser.sees(".matrix", 0);
    browser.sees(".conflict[open]", 1);
    browser.reads(".conflict[open] summary", "lost-update");
    browser.reads(".conflict[open] summary", "counterexample of 2 writes");
    browser.reads(".conflict[open] .culprit", "UPDATE product SET");
    browser.reads(".conflict[open] .fix", "Add in SQL");
    browser.sees(".conflict[open] .arrow.overwrote", 1);
    browser.evaluate("document.querySelector(':target .lanes g.found').focus()");
    browser.wait_until("!tip.hidden && tip.textContent.includes('add')");
    let replay = browser.evaluate("document.querySelector(':target .command code').textContent");
    lostwrite(Path::new("/"), replay.as_str().unwrap().strip_prefix("lostwrite ").unwrap())
        .exits(1)
        .says("undoes");

    let key = "温度</text></svg></script><img src=x>";
    std::fs::write(here.join("history.jsonl"), history(key, json!("old"))).unwrap();
    lostwrite(here, "check history.jsonl --out check").exits(1).says("stale-value");
    browser.open(&here.join("check/report.html"), "");
    browser.reads(".diff", key);
    browser.sees("img", 0);

    browser.call("Emulation.setScriptExecutionDisabled", json!({ "value": true }));
    browser.open(&here.join("run/report.html"), "");
    browser.sees(".filters", 0);
    browser.sees(".finding", 1);
    browser.click(".matrix a.fail");
    browser.sees(".conflict[open] .rule", 1);
    browser.assert_quiet();
}

fn filter_and_return(browser: &mut impl Browser, page: &Path) {
    browser.open(page, "");
    browser.sees("figure .plot [data-cells]", 6);
    browser.choose("guard", "mine");
    browser.sees("figure .plot [data-cells]", 3);
    browser.choose("anomaly", "lost-key");
    browser.wait_until("location.search == '?guard=mine&anomaly=lost-key'");
    browser.sees(".finding", 1);
    browser.reads(".finding .kind", "lost-key");
    browser.sees(".matrix a, figure", 1);

    browser.click(".matrix a:not(.unmatched)");
    browser.sees(".conflict[open]", 1);
    browser.reads(".conflict[open] .kind", "lost-key");
    browser.evaluate("history.back()");
    browser.wait_until("document.activeElement.matches('.matrix a')");
    browser.evaluate("history.back()");
    browser.reads(".finding .kind", "stale-value");

    browser.open(page, "?guard=other");
    browser.reads(".filters output", "1 of 19 cells");
    browser.click(".filters button");
    browser.wait_until("location.search == ''");
    browser.sees(".finding", 2);
}

#[test]
#[ignore = "needs chromium"]
fn filters_are_in_the_address_and_apply_to_everything() {
    let here = tempfile::tempdir().unwrap();
    let here = here.path();
    let page = rendered(here);
    let mut browser = Chromium::start(&here.join("profile"));
    filter_and_return(&mut browser, &page);

    let passed = |cell: &Cell| costing(100.0, passing(&cell.guard, &cell.workload));
    save(&here.join("base"), &summary(fixed_run().cells[..3].iter().map(passed)));
    lostwrite(here, "compare base run --out gate").exits(1);
    browser.open(&here.join("gate/compare.html"), "");
    browser.sees(".figures tbody tr", 2);
    browser.choose("anomaly", "lost-key");
    browser.sees(".figures tbody tr", 1);
    browser.sees(".conflict", 2);
    browser.sees(".conflict[data-kind=stale-value]", 0);
    browser.choose("anomaly", "stale-value");
    browser
        .reads(".command", &format!("replay {}", here.canonicalize().unwrap().join("run/cells/1").display()));
    browser.click(".change a.fail");
    browser.wait_until("location.href.endsWith('/run/report.html#cell-1')");
    browser.assert_quiet();
}

#[test]
#[ignore = "needs chromium"]
fn a_report_fits_wide_and_narrow_windows() {
    let here = tempfile::tempdir().unwrap();
    let page = rendered(here.path());
    let mut browser = Chromium::start(&here.path().join("profile"));

    let write = |ts: i64, at| {
        let invoke = json!({ "type": "invoke", "process": ts, "f": "write", "doc": "d", "ts": ts, "value": { "x": ts }, "time": at });
        format!("{invoke}\n{}\n", json!({ "type": "ok", "process": ts, "time": at + 1 }))
    };
    let read = r#"{"type":"invoke","process":0,"f":"read","doc":"d","time":90}
        {"type":"ok","process":0,"value":{"x":1},"time":91}"#;
    let six_writes = (1..=6).map(|ts| write(ts, 20 - 2 * ts)).collect::<String>() + read;
    let crowded = here.path().join("crowded.html");
    std::fs::write(&crowded, html::run(&summary([checked("g", "w", &six_writes)])).unwrap()).unwrap();
    browser.open(&crowded, "");
    browser.wait_until("{ const { parentElement: frame } = document.querySelector('.orders'); frame.clientWidth > 500 && frame.scrollWidth <= frame.clientWidth }");

    browser.resize(390);
    browser.open(&page, "");
    browser.wait_until(FITS_THE_WINDOW);
    // Tabbing backwards along the row of the long name brings each tile out from under it.
    let uncovered = "{ const { left, right, top, bottom } = document.activeElement.getBoundingClientRect();
        [left + 4, right - 4].every(x => document.elementFromPoint(x, (top + bottom) / 2) == document.activeElement) }";
    browser.evaluate("[...document.querySelectorAll('.matrix a')].at(-1).focus()");
    for _ in 0..11 {
        browser.shift_tab();
        browser.wait_until(uncovered);
    }
    browser.open(&page, "#cell-1");
    browser.wait_until(FITS_THE_WINDOW);
    browser.assert_quiet();
}

#[test]
#[ignore = "needs chromium"]
fn a_served_page_says_where_things_are_and_copies_without_the_clipboard_api() {
    let address = serve(html::run(&fixed_run()).unwrap());
    let profile = tempfile::tempdir().unwrap();
    let mut browser = Chromium::start(profile.path());
    browser.visit(&format!("{address}#cell-1-stale-value-1"));
    browser.wait_until("document.title.startsWith('stale-value in mine · overlapping')");
    browser.wait_until("{ const { top, height } = document.querySelector(':target .whose').getBoundingClientRect(); top >= 0 && height > 0 }");
    browser.reads(":target .whose", "mine · overlapping · sqlite");

    browser.wait_until("navigator.clipboard === undefined");
    browser.click(":target .command button");
    browser.reads(":target .command button", "Copied");
    browser.evaluate("document.body.appendChild(document.createElement('textarea')).focus()");
    browser.call("Input.dispatchKeyEvent", json!({ "type": "keyDown", "commands": ["paste"] }));
    let copied = "# In the folder that holds this page:\nlostwrite replay cells/1/counterexample-1.json";
    browser.wait_until(&format!("document.querySelector('textarea').value == {}", json!(copied)));

    browser.sees("#nowhere", 0);
    browser.visit(&format!("{address}#cell-99"));
    browser.reads("#nowhere", "nothing at #cell-99");
    browser.assert_quiet();
}

#[test]
#[ignore = "needs firefox-esr"]
fn a_report_works_in_firefox() {
    let here = tempfile::tempdir().unwrap();
    let page = rendered(here.path());
    let mut browser = Firefox::start(&here.path().join("profile"));
    filter_and_return(&mut browser, &page);
    browser.click(".matrix a.fail");
    browser.sees(".matrix", 0);
    browser.reads(".conflict[open] .culprit", "undoes 1");
    browser.wait_until(FITS_THE_WINDOW);
}
