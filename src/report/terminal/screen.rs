//! Text for a terminal. Everything passes through here, so no control character of a user's gets out.

use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use crate::report::words::printable;
use crate::results::summary::Standing;

pub const WIDTH: usize = 100;

pub type Span = (Style, String);

pub fn plain(text: impl Into<String>) -> Span {
    (Style::new(), text.into())
}

pub fn bold(text: impl Into<String>) -> Span {
    (Style::new().bold(), text.into())
}

pub fn dim(text: impl Into<String>) -> Span {
    (Style::new().dimmed(), text.into())
}

/// In the colour of a standing.
pub fn toned(standing: Standing, text: impl Into<String>) -> Span {
    let style = match standing {
        Standing::Failed | Standing::UnexpectedPass => AnsiColor::Red.on_default().bold(),
        Standing::BadSetup | Standing::Unreachable => AnsiColor::Magenta.on_default().bold(),
        Standing::Inconclusive => AnsiColor::Yellow.on_default().bold(),
        Standing::ExpectedFailure => AnsiColor::Blue.on_default(),
        Standing::Passed => AnsiColor::Green.on_default(),
    };
    (style, text.into())
}

pub fn width(text: &str) -> usize {
    printable(text).width()
}

/// Breaks text between words, into lines of at most `room` columns. Its own lines are kept.
pub fn wrap(text: &str, room: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for source in text.lines() {
        let mut line = String::new();
        for word in source.split_inclusive(' ') {
            if !line.is_empty() && width(&line) + width(word.trim_end()) > room {
                lines.push(std::mem::take(&mut line).trim_end().to_owned());
            }
            line += word;
        }
        lines.push(line);
    }
    lines
}

#[derive(Default)]
pub struct Screen(String);

impl Screen {
    pub fn spans(&mut self, indent: usize, spans: impl IntoIterator<Item = Span>) {
        let line = spans.into_iter().filter(|(_, text)| !text.is_empty());
        let line = line.map(|(style, text)| format!("{style}{}{style:#}", printable(&text))).join("");
        self.0 += format!("{}{line}", " ".repeat(indent)).trim_end();
        self.0.push('\n');
    }

    /// One line, never broken, so that a command can be copied.
    pub fn line(&mut self, indent: usize, text: impl Into<String>) {
        self.spans(indent, [plain(text)]);
    }

    /// Prose, broken between words. Its own lines are kept.
    pub fn paragraph(&mut self, indent: usize, text: &str) {
        wrap(text, WIDTH - indent).into_iter().for_each(|line| self.line(indent, line));
    }

    /// One empty line, however often it is asked for.
    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    /// A line of its own, after a gap.
    pub fn title(&mut self, indent: usize, spans: impl IntoIterator<Item = Span>) {
        self.gap();
        self.spans(indent, spans);
    }

    /// Aligned columns, the first `left` of them to the left. An empty column takes no room.
    pub fn table(&mut self, indent: usize, left: usize, rows: &[Vec<Span>]) {
        let widest =
            |column| rows.iter().filter_map(|row| row.get(column)).map(|(_, text): &Span| width(text)).max();
        let widths = (0..).map_while(widest).collect_vec();
        for row in rows {
            let cells = row.iter().zip(&widths).enumerate().filter(|(_, (_, widest))| **widest > 0);
            let spans = cells.flat_map(|(column, (span, widest))| {
                let padding = plain(" ".repeat(widest - width(&span.1)));
                if column < left {
                    [span.clone(), padding, plain("  ")]
                } else {
                    [padding, span.clone(), plain("  ")]
                }
            });
            self.spans(indent, spans);
        }
    }

    pub fn notes(&mut self, notes: &[String]) {
        self.gap();
        for note in notes {
            self.paragraph(0, &format!("note: {note}"));
        }
        self.gap();
    }

    pub fn verdict(&mut self, tone: Standing, name: &str, sentence: &str) {
        self.spans(0, [toned(tone, name.to_uppercase()), plain("  "), bold(sentence)]);
    }

    /// Names with their values, where they have one.
    pub fn facts<const N: usize>(&mut self, facts: [(&str, Option<String>); N]) {
        let rows = facts.into_iter().filter_map(|(name, fact)| Some(vec![dim(name), plain(fact?)]));
        self.table(2, usize::MAX, &rows.collect_vec());
    }

    /// With styles, which `anstream` drops when the output is not a terminal.
    pub fn styled(self) -> String {
        self.0
    }

    pub fn unstyled(self) -> String {
        anstream::adapter::strip_str(&self.0).to_string()
    }
}
