//! What all pages share: the templates, and the small pieces that they are filled with.

use std::sync::LazyLock;

use anyhow::Result;
use include_dir::{Dir, include_dir};
use itertools::Itertools;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

use crate::report::words;
use crate::results::summary::{Cell, Standing};

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/report/html/templates");

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut templates = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
    templates.set_syntax(syntax.expect("it is a constant"));
    templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    templates.set_loader(|name| Ok(FILES.get_file(name).and_then(|file| file.contents_utf8())));
    templates.set_formatter(|out, state, value| match value.as_str() {
        Some(text) if !value.is_safe() => {
            let shown = text.replace('\t', "    ").split('\n').map(words::printable).join("\n");
            minijinja::escape_formatter(out, state, &shown.into())
        }
        _ => minijinja::escape_formatter(out, state, value),
    });
    templates.add_filter("number", words::number);
    templates.add_filter("counted", |amount: u64, noun: &str| words::count(amount, noun));
    templates
});

pub fn render(template: &str, context: &Value) -> Result<String> {
    Ok(TEMPLATES.get_template(template)?.render(Serde(context))?)
}

/// A standing's class, name and symbol.
pub fn badge(standing: Standing) -> Value {
    let (class, symbol) = match standing {
        Standing::Failed => ("fail", "✕"),
        Standing::UnexpectedPass => ("odd", "!"),
        Standing::BadSetup | Standing::Unreachable => ("down", "⊘"),
        Standing::Inconclusive => ("unsure", "?"),
        Standing::ExpectedFailure => ("known", "×"),
        Standing::Passed => ("pass", "✓"),
    };
    json!({ "class": class, "symbol": symbol, "name": words::look(standing).name })
}

/// A relative link to a file, whatever characters its name holds.
pub fn href(path: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
    let parts = path.split('/').filter(|part| !part.is_empty());
    parts.map(|part| percent_encoding::utf8_percent_encode(part, RESERVED)).join("/")
}

/// What the filters know of a cell.
pub fn facts(cell: &Cell) -> Value {
    let anomaly = words::kinds(cell).iter().join(" ");
    json!({ "guard": cell.guard, "target": cell.target, "anomaly": anomaly, "surprise": words::is_surprise(cell) })
}

/// What the filters offer.
pub fn filters<'a>(cells: impl Iterator<Item = &'a Cell> + Clone) -> Value {
    json!({
        "guard": cells.clone().map(|cell| &cell.guard).unique().collect_vec(),
        "target": cells.clone().map(|cell| &cell.target).unique().collect_vec(),
        "anomaly": cells.flat_map(words::kinds).sorted().dedup().collect_vec(),
    })
}
