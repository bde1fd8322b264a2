//! A guard file that is being put together, and its text.

use std::collections::BTreeSet;

use itertools::{Itertools, chain};

use super::body::words;

#[derive(Clone, Debug, Default)]
pub struct Step {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<String>,
    /// Further keys, such as `let.key` or `document`, with their code.
    pub takes: Vec<(String, String)>,
}

#[derive(Default)]
pub struct Draft {
    pub text: String,
    actions: Names,
}

/// Hands out names that are fit for a file or a TOML key, each once.
#[derive(Default)]
pub struct Names(BTreeSet<String>);

impl Names {
    pub fn take(&mut self, wanted: &str) -> String {
        let words = words(wanted);
        let stem = if words.is_empty() { "unnamed".to_owned() } else { words.join("-") };
        numbered(&stem, '-').find(|name| self.0.insert(name.clone())).unwrap_or_default()
    }
}

/// `stem`, `stem-2`, `stem-3` and so on.
pub fn numbered(stem: &str, separator: char) -> impl Iterator<Item = String> {
    chain!([stem.to_owned()], (2..usize::MAX).map(move |number| format!("{stem}{separator}{number}")))
}

impl Draft {
    pub fn comment(&mut self, text: &str) -> &mut Self {
        self.line(&format!("# {}", text.replace(char::is_control, " ")))
    }

    pub fn line(&mut self, line: &str) -> &mut Self {
        self.text += line;
        self.text.push('\n');
        self
    }

    /// Closing comments that say what was left out, if anything was.
    pub fn left_out(&mut self, reasons: &[String]) {
        if !reasons.is_empty() {
            self.line("").comment("Left out:");
        }
        for reason in reasons {
            self.comment(&format!("  {reason}"));
        }
    }

    /// `key` is already fit to be one.
    pub fn set(&mut self, key: &str, text: &str) -> &mut Self {
        self.line(&format!("{key} = {}", toml::Value::from(text)))
    }

    pub fn headers(&mut self, headers: &[(String, String)]) -> &mut Self {
        for (name, value) in headers.iter().unique_by(|(name, _)| name.to_lowercase()) {
            let is_bare =
                !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
            let key = if is_bare { name.clone() } else { serde_json::Value::from(name.as_str()).to_string() };
            self.set(&format!("headers.{key}"), value);
        }
        self
    }

    pub fn section(&mut self, name: &str, steps: &[Step]) -> &mut Self {
        for step in steps {
            self.line(&if steps.len() == 1 { format!("\n[{name}]") } else { format!("\n[[{name}]]") });
            if step.method != "GET" {
                self.set("method", &step.method);
            }
            self.set("url", &step.url).headers(&step.headers);
            let body = step.body.iter().map(|body| ("body", body));
            for (key, code) in body.chain(step.takes.iter().map(|(key, code)| (key.as_str(), code))) {
                self.set(key, code);
            }
        }
        self
    }

    pub fn action(&mut self, name: &str, steps: &[Step]) -> &mut Self {
        let name = self.actions.take(if name == "read" { "mark-read" } else { name });
        self.section(&format!("action.{name}"), steps)
    }

    /// The `[service]` section, if there is a command to start one.
    pub fn service(&mut self, start: Option<&str>, ready: Option<&str>, database: Option<&str>) -> &mut Self {
        let Some(start) = start else { return self };
        self.line("\n[service]").set("start", start);
        for (key, value) in [("ready", ready), ("database", database)] {
            value.map(|value| self.set(key, value));
        }
        self
    }
}
