//! Runs on disk: their folders, reading them, merging, the trend and pruning.

use std::fs;
use std::path::Path;

use lostwrite::internal::{Cell, RunFolder, Shard, Summary};

use crate::saved::*;
use crate::support::lostwrite;

fn shard(index: usize, count: usize, plan: &str) -> Summary {
    Summary {
        shard: Some(Shard { index, count, plan: plan.into() }),
        command: format!("lostwrite run --shard {index}/{count} --seed 42"),
        ..summary([furnished(index, expected(failing("g", &format!("w{index}")), &[]))])
    }
}

fn night(day: u8, cells: impl IntoIterator<Item = Cell>) -> Summary {
    Summary { started: format!("2020-03-{day:02}T02:00:00Z").parse().unwrap(), ..summary(cells) }
}

#[track_caller]
fn load_with_its_own_files(folder: &Path) -> Summary {
    let summary = Summary::load(folder).unwrap();
    for cell in &summary.cells {
        for path in cell.clone().paths_mut() {
            assert!(path.starts_with(&format!("cells/{}/", cell.number)), "{path}");
            assert_eq!(
                fs::read_to_string(folder.join(path)).unwrap(),
                format!("{} {}", cell.guard, cell.workload)
            );
        }
    }
    summary
}

#[test]
fn no_run_takes_the_folder_of_another() {
    let here = tempfile::tempdir().unwrap();
    let here = here.path();
    let runs = [(); 3].map(|()| RunFolder::create_under(here).unwrap());
    assert!(runs[0].path() != runs[1].path() && runs[1].path() != runs[2].path());
    assert_eq!(here.join(fs::read_link(here.join("latest")).unwrap()), runs[2].path());

    let refusal = |folder: &Path| RunFolder::create(Some(folder)).unwrap_err().to_string();
    assert!(refusal(runs[0].path()).contains("another lostwrite is writing"));
    assert!(refusal(&save(&here.join("finished"), &summary([]))).contains("is not empty"));
}

#[test]
fn a_summary_is_read_as_editors_save_it_and_refused_with_the_cause() {
    let here = tempfile::tempdir().unwrap();
    let here = here.path();
    let run = summary([furnished(1, failing("g", "w")), passing("g", "x")]);
    let text = serde_json::to_string_pretty(&run).unwrap();
    fs::write(here.join("summary.json"), format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    assert_eq!(Summary::load(here).unwrap(), run);
    lostwrite(here, "report .").exits(1).says("1 cell failed and 1 passed.");
    assert!(["report.html", "junit.xml", "summary.md"].iter().all(|view| here.join(view).exists()));

    for (good, bad, cause) in [
        ("\"format\": 1", "\"format\": 2", "upgrade lostwrite"),
        ("\"verdict\": \"fail\"", "\"verdict\": \"bad\"", "at line"),
        ("\"number\": 2", "\"number\": 1", "two cells have the number 1"),
        ("cells/1/history.jsonl", "cells/../../history.jsonl", "leads outside"),
        ("cells/1/counterexample-1.sql", "/counterexample-1.sql", "leads outside"),
    ] {
        fs::write(here.join("summary.json"), text.replace(good, bad)).unwrap();
        lostwrite(here, "report .").exits(2).says("summary.json").says(cause);
    }
    fs::remove_file(here.join("summary.json")).unwrap();
    lostwrite(here, "report .").exits(2).says("holds no summary.json");
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_no_pass_but_a_reader_may_leave() {
    let here = tempfile::tempdir().unwrap();
    let folder = save(here.path(), &summary([passing("g", "w")]));
    let (reader, closed_pipe) = std::io::pipe().unwrap();
    drop(reader);
    for (stdout, code) in
        [(std::process::Stdio::from(closed_pipe), 0), (fs::File::create("/dev/full").unwrap().into(), 2)]
    {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_lostwrite"));
        let output = command.arg("report").arg(&folder).stdout(stdout).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{output:?}");
    }
}

#[test]
fn shards_merge_only_if_they_make_one_whole_run() {
    let here = tempfile::tempdir().unwrap();
    let here = here.path();
    for (name, run) in [
        ("1", shard(1, 3, "p")),
        ("2", shard(2, 3, "p")),
        ("3", shard(3, 3, "p")),
        ("replanned", shard(3, 3, "q")),
        ("resplit", shard(3, 4, "p")),
        ("whole", summary([passing("g", "w")])),
    ] {
        save(&here.join(name), &run);
    }
    for (runs, cause) in [
        ("1 3", "shard 2 of 3 is missing"),
        ("1", "shards 2, 3 of 3 are missing"),
        ("1 2 2 3", "shard 2 of 3 is given twice"),
        ("1 2 replanned", "planned different cells"),
        ("1 2 resplit", "different numbers of shards"),
        ("1 2 3 whole", "is a whole run"),
        ("whole whole", "are the same run"),
    ] {
        lostwrite(here, &format!("report {runs} --out merged")).exits(2).says(cause);
        assert!(!here.join("merged").exists());
    }
    lostwrite(here, "report 1").exits(2).says("missing");

    fs::write(here.join("2/cells/2/stderr.log"), "a log").unwrap();
    lostwrite(here, "report 3 1 2 --out merged").exits(0).says("3 cells failed as expected");
    let merged = load_with_its_own_files(&here.join("merged"));
    assert_eq!(merged.cells, [1, 2, 3].map(|index| shard(index, 3, "p").cells.remove(0)));
    assert_eq!((merged.shard, merged.command.as_str()), (None, "lostwrite run --seed 42"));
    assert!(here.join("merged/cells/2/stderr.log").exists());
}

#[test]
fn whole_runs_merge_without_mixing_their_files() {
    let here = tempfile::tempdir().unwrap();
    let here = here.path();
    save(&here.join("a"), &summary([furnished(1, on("mysql", "8.4.3", failing("g", "w")))]));
    save(&here.join("b"), &summary([furnished(1, on("mysql", "9.1.0", losing("h", "w")))]));
    lostwrite(here, "report a b").exits(1).says("2 cells failed");
    let merged = load_with_its_own_files(&here.join("reports/latest"));
    assert_eq!(
        merged.cells.iter().map(|cell| cell.target.as_str()).collect::<Vec<_>>(),
        ["mysql@8.4.3", "mysql@9.1.0"]
    );

    let history = here.join("b/cells/1/history.jsonl");
    fs::remove_file(&history).unwrap();
    lostwrite(here, "report a b --out c").exits(2).says("cannot read its file cells/1/history.jsonl");
    std::os::unix::fs::symlink(here.join("a/summary.json"), &history).unwrap();
    lostwrite(here, "report a b --out c").exits(2).says("leads outside");
}

#[test]
fn the_trend_says_when_each_cell_first_failed() {
    let here = tempfile::tempdir().unwrap();
    let reports = here.path().join("reports");
    let broke = [passing, failing, unreachable, failing];
    let flaky = [failing, passing, passing, failing];
    for (day, name) in [(1, "z"), (2, "b"), (3, "y"), (4, "a")] {
        let index = usize::from(day) - 1;
        save(
            &reports.join(name),
            &night(day, [broke[index]("broke", "w"), flaky[index]("flaky", "w"), passing("good", "w")]),
        );
    }
    std::os::unix::fs::symlink("a", reports.join("latest")).unwrap();
    fs::write(save(&reports.join("damaged"), &summary([])).join("summary.json"), "{").unwrap();
    lostwrite(here.path(), "trend --last 2")
        .exits(0)
        .says("ok FAIL down FAIL\n  Failing since 2020-03-02 02:00 UTC.")
        .says("First failed 2020-03-01 02:00 UTC, and failing again since 2020-03-04 02:00 UTC: 2 of 4 runs.")
        .exits(0)
        .says("cannot use reports/damaged/summary.json")
        .says("2 cells changed or needed attention and 1 stayed");
    let page = fs::read_to_string(reports.join("trend.html")).unwrap();
    assert!(page.contains("href=\"y/report.html#cell-2\"") && !page.contains("href=\"b/report.html"));
}

#[test]
fn pruning_deletes_only_old_folders_that_lostwrite_wrote() {
    let here = tempfile::tempdir().unwrap();
    let (here, reports) = (here.path(), here.path().join("reports"));
    for (day, name) in [(1, "pointed-at"), (2, "unmarked"), (3, "old"), (4, "kept")] {
        save(&reports.join(name), &night(day, []));
    }
    fs::remove_file(reports.join("unmarked/.lostwrite")).unwrap();
    std::os::unix::fs::symlink("pointed-at", reports.join("latest")).unwrap();
    std::os::unix::fs::symlink(save(&here.join("elsewhere"), &night(1, [])), reports.join("link")).unwrap();
    let _running = RunFolder::create(Some(&reports.join("running"))).unwrap();
    fs::create_dir(reports.join("died")).unwrap();
    fs::write(reports.join("died/.lostwrite"), "").unwrap();
    let left = || {
        let mut names: Vec<_> = fs::read_dir(&reports)
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names.join(" ")
    };

    lostwrite(here, "prune").exits(2).says("--keep");
    lostwrite(here, "prune --keep 1 --dry-run")
        .exits(0)
        .says("would delete reports/old\nwould delete 1 folder");
    lostwrite(here, "prune --keep 1").exits(0).says("deleted reports/old\ndeleted 1 folder");
    lostwrite(here, "prune --older-than 1d").exits(0).says("deleted reports/kept\ndeleted 1 folder");
    lostwrite(here, "prune --keep 0").exits(0).says("deleted reports/died\ndeleted 1 folder");
    assert_eq!(left(), "latest link pointed-at running unmarked");
    assert!(here.join("elsewhere/summary.json").exists());
}
