//! The layout of a conflict's timeline: a lane for each client, a bar for each operation, and arrows.
//!
//! Starts and ends keep their order, so bars overlap exactly where operations did. Distances are not to
//! scale: each bar is stretched to hold its text.

use indexmap::IndexSet;
use itertools::Itertools;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::check::{Anomaly, AnomalyKind, Operation, Role};
use crate::history::Outcome;
use crate::report::account;
use crate::report::words::{duration, list, printable, shorten};
use crate::support::patch;

// In pixels. A column is a little wider than any common monospaced font needs at 12 px.
const COLUMN: f64 = 7.3;
const LINE: usize = 16;
const PADDING: usize = 8;
const STEP: usize = 14;
const GUTTER: usize = 30;

const PAGE: usize = 1250;

const KEYS_SHOWN: usize = 3;

#[derive(Clone, Copy, Default)]
struct Bar {
    lane: usize,
    left: usize,
    right: usize,
    top: usize,
    bottom: usize,
}

/// A line of text in a bar, and its class.
type Line = (String, &'static str);

/// Leaves out bystanders, reads and early ones first, until the timeline fits a page.
pub fn timeline(anomaly: &Anomaly, mut operations: Vec<&Operation>) -> Option<Value> {
    loop {
        let (width, view) = lay_out(anomaly, &operations)?;
        let bystanders = operations.iter().positions(|operation| operation.role == Role::Context);
        match bystanders.min_by_key(|&place| operations[place].f != "read") {
            Some(place) if width > PAGE => operations.remove(place),
            _ => return Some(view),
        };
    }
}

fn lay_out(anomaly: &Anomaly, operations: &[&Operation]) -> Option<(usize, Value)> {
    // The clients that the proof names sit together at the top, which keeps the arrows short.
    let by_part = operations.iter().sorted_by_key(|operation| operation.role == Role::Context);
    let clients: IndexSet<&String> = by_part.map(|operation| &operation.process).collect();
    let names = clients.iter().map(|client| format!("client {}", shorten(client, 12))).collect_vec();
    let texts = operations.iter().map(|operation| text(anomaly, operation)).collect_vec();
    let lane_of = |operation: &&Operation| clients.get_index_of(&operation.process).unwrap_or_default();
    let mut bars =
        operations.iter().map(|operation| Bar { lane: lane_of(operation), ..Bar::default() }).collect_vec();

    let margin = names.iter().map(|name| pixels(name)).max()? + PADDING;
    let width = spread(operations, &texts, &mut bars, margin) + STEP;
    let mut lanes = Vec::new();
    let mut top = PADDING;
    for (lane, name) in names.iter().enumerate() {
        let height = |text: &Vec<Line>| text.len() * LINE + PADDING + 2;
        let tallest = bars
            .iter()
            .zip(&texts)
            .filter(|(bar, _)| bar.lane == lane)
            .map(|(_, text)| height(text))
            .max()?;
        for (bar, text) in bars.iter_mut().zip(&texts).filter(|(bar, _)| bar.lane == lane) {
            bar.top = top + (tallest - height(text)) / 2;
            bar.bottom = bar.top + height(text);
        }
        lanes.push((name, top + tallest / 2, top..top + tallest));
        let named =
            operations.iter().any(|operation| lane_of(operation) == lane && operation.role != Role::Context);
        top += tallest + if named { GUTTER } else { PADDING };
    }

    let links = links(anomaly, operations);
    let arrows = links.iter().map(|link| {
        let (from, to) = (bars[link.from], bars[link.to]);
        // Each meaning keeps to a track of its own in the gutter beside the lane where it starts.
        let (track, lane) = (link.meaning as usize, &lanes[from.lane].2);
        let (tail, gutter) = if to.lane < from.lane {
            (from.top, lane.start - 6 - 5 * track)
        } else {
            (from.bottom, lane.end + 6 + 5 * track)
        };
        let tip = if to.lane > from.lane { to.top - 1 } else { to.bottom + 1 };
        let (start, end) = match link.meaning {
            Meaning::Shown => (from.right - 12, to.left + 12),
            Meaning::Missed => (from.right - 12, to.left + 28),
            Meaning::Overwrote => (
                (from.left + 14).max(to.right - 30).min(from.right - 26),
                (to.right - 30).min(from.right - 26).max(to.left + 8),
            ),
        };
        let path = match link.meaning {
            // Pointing back in time, it leaves by the side, and so keeps clear of the gutter's other arrows.
            Meaning::Overwrote if from.lane != to.lane && from.left > to.right => {
                format!("M{} {}H{end}V{tip}", from.left, from.top.midpoint(from.bottom))
            }
            _ => format!("M{start} {tail}V{gutter}H{end}V{tip}"),
        };
        json!({ "class": link.meaning.class(), "path": path })
    });
    let legend = links
        .iter()
        .into_group_map_by(|link| link.meaning as usize)
        .into_iter()
        .sorted_by_key(|(track, _)| *track);
    let legend = legend.map(|(_, links)| {
        let names = |end: fn(&Link) -> usize| {
            list(links.iter().map(|link| operations[end(link)].label.clone()).unique())
        };
        let (from, to) = (names(|link| link.from), names(|link| link.to));
        let sentence = match links[0].meaning {
            Meaning::Overwrote => format!("{from} overwrote {to}"),
            Meaning::Shown => format!("{to} shows {from}"),
            Meaning::Missed => format!("{to} should show {from}"),
        };
        (links[0].meaning.class(), sentence)
    });
    let drawn = operations.iter().zip(&bars).zip(&texts).map(|((operation, bar), text)| {
        json!({
            "label": operation.label, "role": operation.role, "outcome": operation.outcome,
            "x": bar.left, "y": bar.top, "width": bar.right - bar.left, "height": bar.bottom - bar.top,
            "lines": text, "detail": detail(operation, operations),
        })
    });
    let view = json!({
        "left_out": anomaly.operations.len() - operations.len(),
        "width": width, "height": top - GUTTER / 4, "margin": margin, "line": LINE, "padding": PADDING,
        "lanes": lanes.iter().map(|(name, middle, _)| (name, middle)).collect_vec(),
        "bars": drawn.collect_vec(), "arrows": arrows.collect_vec(), "legend": legend.collect_vec(),
    });
    Some((width, view))
}

fn pixels(text: &str) -> usize {
    (printable(text).width() as f64 * COLUMN).ceil() as usize
}

/// Gives each start and end its place from left to right, and returns the last.
fn spread(operations: &[&Operation], texts: &[Vec<Line>], bars: &mut [Bar], margin: usize) -> usize {
    // Equal times overlap, so starts go first.
    let events = operations.iter().enumerate().flat_map(|(index, operation)| {
        [
            (operation.invoked, false, index),
            (operation.completed.unwrap_or(i64::MAX).max(operation.invoked), true, index),
        ]
    });
    let mut open: Vec<usize> = Vec::new();
    let mut x = margin;
    for (_, is_end, index) in events.sorted() {
        // A client has one operation open at a time, so its next one ends the last.
        let ending = open
            .iter()
            .position(|&other| if is_end { other == index } else { bars[other].lane == bars[index].lane });
        if let Some(ended) = ending.map(|place| open.swap_remove(place)) {
            let needed = texts[ended].iter().map(|(line, _)| pixels(line)).max().unwrap_or(0) + 2 * PADDING;
            x = (x + STEP).max(bars[ended].left + needed.max(48));
            bars[ended].right = x;
        }
        if !is_end {
            x += STEP;
            bars[index].left = x;
            open.push(index);
        }
    }
    x
}

fn text(anomaly: &Anomaly, operation: &Operation) -> Vec<Line> {
    let (label, is_read) = (&operation.label, operation.f == "read");
    let keyed =
        operation.value.is_object() || operation.ts.is_some() || (is_read && !anomaly.path.is_empty());
    let (head, keys) = match keyed && !(is_read && operation.outcome != Outcome::Ok) {
        true if is_read => (format!("{label} read"), keys(anomaly, operation)),
        true => (format!("{label} {}", account::stamp(anomaly, operation)), keys(anomaly, operation)),
        false => (format!("{label} {}", account::action(operation)), Vec::new()),
    };
    let outcome = account::outcome(operation);
    let lines = match operation.role {
        Role::Context => {
            vec![(format!("{head} {outcome}"), "head"), (keys.iter().map(|(key, _)| key).join(", "), "")]
        }
        _ => [vec![(head, "head")], keys, vec![(outcome, "foot")]].concat(),
    };
    let lines = lines.into_iter().filter(|(line, _)| !line.is_empty());
    lines
        .map(|(line, class)| {
            (shorten(line.trim_end(), if operation.role == Role::Context { 26 } else { 38 }), class)
        })
        .collect()
}

/// The first few keys that an operation wrote or read, starting with the one at fault.
fn keys(anomaly: &Anomaly, operation: &Operation) -> Vec<Line> {
    let is_read = operation.f == "read";
    let at_fault =
        |path: &[&str]| !anomaly.path.is_empty() && path.iter().zip(&anomaly.path).all(|(a, b)| a == b);
    let mut leaves = patch::leaves(&operation.value)
        .into_iter()
        .map(|leaf| (leaf.parts, leaf.value))
        .filter(|(path, _)| !path.is_empty())
        .collect_vec();
    if is_read && !anomaly.path.is_empty() {
        leaves.retain(|(path, _)| at_fault(path));
        if leaves.is_empty() {
            leaves.push((anomaly.path.iter().map(String::as_str).collect(), &Value::Null));
        }
    }
    let lines = leaves.iter().sorted_by_key(|(path, _)| !at_fault(path)).map(|(path, value)| {
        let key = shorten(&patch::dotted(path), 24);
        let line = match value {
            _ if operation.role == Role::Context && !at_fault(path) => key,
            Value::Null if is_read => format!("{key} absent"),
            Value::Null => format!("{key} deleted"),
            value => format!("{key}={value}"),
        };
        (line, if at_fault(path) { "key" } else { "" })
    });
    let room = if leaves.len() > KEYS_SHOWN { KEYS_SHOWN - 1 } else { KEYS_SHOWN };
    let more = (leaves.len() > room).then(|| (format!("+{} more", leaves.len() - room), "foot"));
    lines.take(room).chain(more).collect()
}

/// All that is known of an operation, for the pointer and for a screen reader.
fn detail(operation: &Operation, all: &[&Operation]) -> String {
    // A history without times is numbered by line, and no real request takes under a microsecond.
    let took = |operation: &Operation| Some(operation.completed? as f64 - operation.invoked as f64);
    let timed = all.iter().filter_map(|operation| took(operation)).all(|nanoseconds| nanoseconds >= 1e3);
    let origin = all.iter().map(|operation| operation.invoked).min().unwrap_or_default();
    let lines = [
        Some(format!("{}, client {}", operation.label, shorten(&operation.process, 80))),
        Some(shorten(&account::action(operation), 400)),
        operation.ts.map(|ts| format!("timestamp {ts}")),
        timed.then(|| format!("sent at +{}", duration(operation.invoked as f64 - origin as f64))),
        took(operation).filter(|_| timed).map(|nanoseconds| format!("took {}", duration(nanoseconds))),
        operation.completed.is_none().then(|| "never answered".to_owned()),
        Some(account::outcome(operation)),
    ];
    lines.into_iter().flatten().filter(|line| !line.is_empty()).join("\n")
}

#[derive(Clone, Copy)]
enum Meaning {
    Shown,
    Missed,
    Overwrote,
}

impl Meaning {
    fn class(self) -> &'static str {
        match self {
            Self::Shown => "shown",
            Self::Missed => "missed",
            Self::Overwrote => "overwrote",
        }
    }
}

struct Link {
    meaning: Meaning,
    from: usize,
    to: usize,
}

/// Only what the roles and the times establish is drawn.
fn links(anomaly: &Anomaly, operations: &[&Operation]) -> Vec<Link> {
    use AnomalyKind::{MissedConflict, NotLinearizable, ResurrectedKey, StaleValue, TornRead};
    let with = |role| operations.iter().positions(move |operation| operation.role == role).take(3);
    let writes = |role| with(role).filter(|&index| operations[index].f != "read");
    let mut links = Vec::new();
    if let Some(to) = with(Role::Witness)
        .last()
        .filter(|_| !matches!(anomaly.kind, MissedConflict | NotLinearizable | TornRead))
    {
        links.extend(writes(Role::Found).map(|from| Link { meaning: Meaning::Shown, from, to }));
        links.extend(writes(Role::Expected).map(|from| Link { meaning: Meaning::Missed, from, to }));
    }
    if let (Some(from), Some(to), StaleValue | ResurrectedKey) =
        (writes(Role::Found).next(), writes(Role::Expected).next(), anomaly.kind)
    {
        let (older, newer) = (operations[from], operations[to]);
        let could_follow = older.completed.is_none_or(|completed| completed >= newer.invoked);
        if could_follow && newer.applied != Some(false) {
            links.push(Link { meaning: Meaning::Overwrote, from, to });
        }
    }
    links
}
