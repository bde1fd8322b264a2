//! The layout of a conflict's timeline: a lane for each client, a bar for each operation, and arrows.
//!
//! Starts and ends keep their order, so bars overlap exactly where operations did. Distances are not to
//! scale: each bar is stretched to hold its text.

use std::ops::Range;

use indexmap::IndexSet;
use itertools::Itertools;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::bars::Bar;
use crate::check::{Operation, Role};
use crate::report::explanation::{Arrow, Explanation, Meaning};
use crate::report::matrix::group;
use crate::report::words::{either, list, printable};

// In pixels. A column is a little wider than any common monospaced font needs at 12 px.
const COLUMN: f64 = 7.3;
const LINE: usize = 16;
const PADDING: usize = 8;
const STEP: usize = 14;
const GUTTER: usize = 30;

const PAGE: usize = 1250;

/// Where a bar is drawn.
#[derive(Clone, Copy, Default)]
struct Place {
    lane: usize,
    left: usize,
    right: usize,
    top: usize,
    bottom: usize,
}

/// Leaves out bystanders, reads and early ones first, until the timeline fits a page.
pub fn timeline(explanation: &Explanation, mut operations: Vec<&Operation>) -> Option<Value> {
    loop {
        let (width, view) = lay_out(explanation, &operations)?;
        let bystanders = operations.iter().positions(|operation| operation.role == Role::Context);
        match bystanders.min_by_key(|&place| !operations[place].is_read()) {
            Some(place) if width > PAGE => operations.remove(place),
            _ => return Some(view),
        };
    }
}

fn lay_out(explanation: &Explanation, operations: &[&Operation]) -> Option<(usize, Value)> {
    let anomaly = &explanation.anomaly;
    let of_operations = operations.iter().map(|operation| Bar::of_operation(anomaly, operation, operations));
    let bars = anomaly.faults.iter().map(Bar::of_fault).chain(of_operations).collect_vec();
    // The lanes that the proof names sit together at the top, which keeps the arrows short.
    let names: IndexSet<_> =
        bars.iter().sorted_by_key(|bar| bar.is_bystander()).map(|bar| &bar.lane).collect();
    let in_lane =
        |bar: &Bar| Place { lane: names.get_index_of(&bar.lane).unwrap_or_default(), ..Place::default() };
    let mut places = bars.iter().map(in_lane).collect_vec();

    let margin = names.iter().map(|(_, name)| pixels(name)).max()? + PADDING;
    let width = spread(&bars, &mut places, margin) + STEP;
    let (lanes, height) = stack(&bars, &mut places, names.len());

    let place_of = |label: &str| {
        let at = bars.iter().position(|bar| bar.operation.is_some_and(|operation| operation.label == label));
        at.map(|at| places[at])
    };
    let arrows = explanation.arrows.iter().filter_map(|arrow| {
        let (from, to) = (place_of(&arrow.from)?, place_of(&arrow.to)?);
        Some((arrow, path(arrow.meaning, from, to, &lanes[from.lane])))
    });
    let arrows = arrows.collect_vec();
    let drawn = bars.iter().zip(&places).map(|(bar, place)| {
        json!({
            "role": bar.operation.map(|operation| operation.role), "outcome": bar.operation.map(|operation| operation.outcome),
            "x": place.left, "y": place.top, "width": place.right - place.left, "height": place.bottom - place.top,
            "lines": bar.lines, "detail": bar.detail,
        })
    });
    let by_meaning = group(arrows.iter().map(|(arrow, _)| *arrow), |arrow| arrow.meaning);
    let view = json!({
        "left_out": anomaly.operations.len() - operations.len(),
        "width": width, "height": height, "margin": margin, "line": LINE, "padding": PADDING,
        "lanes": names.iter().zip(&lanes).map(|((_, name), lane)| (name, lane.start.midpoint(lane.end))).collect_vec(),
        "bars": drawn.collect_vec(),
        "arrows": arrows.iter().map(|(arrow, path)| (arrow.meaning, path)).collect_vec(),
        "legend": by_meaning.iter().map(|(meaning, arrows)| (meaning, sentence(*meaning, arrows))).collect_vec(),
    });
    Some((width, view))
}

fn pixels(text: &str) -> usize {
    (printable(text).width() as f64 * COLUMN).ceil() as usize
}

/// Gives each start and end its place from left to right, and returns the last.
fn spread(bars: &[Bar], places: &mut [Place], margin: usize) -> usize {
    // Equal times overlap, so starts go first.
    let ends =
        |(index, bar): (usize, &Bar)| [(bar.start, false, index), (bar.end.max(bar.start), true, index)];
    let mut open: Vec<usize> = Vec::new();
    let mut x = margin;
    for (_, is_end, index) in bars.iter().enumerate().flat_map(ends).sorted() {
        // A client has one operation open at a time, so its next one ends the last.
        let ending = open.iter().position(|&other| {
            if is_end { other == index } else { places[other].lane == places[index].lane }
        });
        if let Some(ended) = ending.map(|place| open.swap_remove(place)) {
            let needed =
                bars[ended].lines.iter().map(|(line, _)| pixels(line)).max().unwrap_or(0) + 2 * PADDING;
            x = (x + STEP).max(places[ended].left + needed.max(48));
            places[ended].right = x;
        }
        if !is_end {
            x += STEP;
            places[index].left = x;
            open.push(index);
        }
    }
    x
}

/// Gives each bar its place from top to bottom. Returns the extent of each lane, and the whole height.
fn stack(bars: &[Bar], places: &mut [Place], lanes: usize) -> (Vec<Range<usize>>, usize) {
    let height = |bar: &Bar| bar.lines.len() * LINE + PADDING + 2;
    let (mut extents, mut top) = (Vec::new(), PADDING);
    for lane in 0..lanes {
        let own = bars.iter().zip(&mut *places).filter(|(_, place)| place.lane == lane).collect_vec();
        let tallest = own.iter().map(|(bar, _)| height(bar)).max().unwrap_or(0);
        let has_arrows = own.iter().any(|(bar, _)| !bar.is_bystander());
        for (bar, place) in own {
            place.top = top + (tallest - height(bar)) / 2;
            place.bottom = place.top + height(bar);
        }
        extents.push(top..top + tallest);
        top += tallest + if has_arrows { GUTTER } else { PADDING };
    }
    (extents, top - GUTTER / 4)
}

/// Each meaning keeps to a track of its own in the gutter beside the lane where it starts.
fn path(meaning: Meaning, from: Place, to: Place, lane: &Range<usize>) -> String {
    let (track, start, end) = match meaning {
        Meaning::Shown => (6, from.right - 12, to.left + 12),
        Meaning::Missed => (11, from.right - 12, to.left + 28),
        Meaning::Overwrote | Meaning::Suspected => (
            16,
            (from.left + 14).max(to.right - 30).min(from.right - 26),
            (to.right - 30).min(from.right - 26).max(to.left + 8),
        ),
    };
    let (tail, gutter) = if to.lane < from.lane {
        (from.top, lane.start.saturating_sub(track))
    } else {
        (from.bottom, lane.end + track)
    };
    let tip = if to.lane > from.lane { to.top - 1 } else { to.bottom + 1 };
    match meaning {
        // Pointing back in time, it leaves by the side, and so keeps clear of the gutter's other arrows.
        Meaning::Overwrote | Meaning::Suspected if from.lane != to.lane && from.left > to.right => {
            format!("M{} {}H{end}V{tip}", from.left, from.top.midpoint(from.bottom))
        }
        _ => format!("M{start} {tail}V{gutter}H{end}V{tip}"),
    }
}

fn sentence(meaning: Meaning, arrows: &[&Arrow]) -> String {
    let from = || arrows.iter().map(|arrow| &arrow.from);
    let to = list(arrows.iter().map(|arrow| &arrow.to).unique());
    match meaning {
        Meaning::Shown => format!("{to} shows the value of {}", list(from())),
        Meaning::Missed => format!("{to} should show {}", list(from())),
        Meaning::Overwrote => format!("{} undid {to}", list(from())),
        Meaning::Suspected => format!("{} may have undone {to}", either(from())),
    }
}
