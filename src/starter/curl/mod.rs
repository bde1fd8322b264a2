//! A guard file from a few curl commands: one that creates a document, one that reads it, and some actions.

mod command;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde_json::Value;

use self::command::Request;
use super::Drafted;
use super::body::{Piece, basic_login, plain_url, quoted};
use super::draft::{Draft, Step};
use super::secrets::Variables;
use crate::support::secret::is_sensitive;

const FILE: &str = "curl.toml";

/// `name` is what errors call the text.
pub fn draft(name: &str, text: &str, start: Option<&str>, database: Option<&str>) -> Result<Drafted> {
    let mut requests = command::parse_all(name, text)?;
    let needs = format!(
        "{name} needs a POST or PUT that creates a document, then a GET that reads it, and the actions"
    );
    let read = requests.iter().position(|request| request.method == "GET");
    let read = requests.remove(read.with_context(|| needs.clone())?);
    ensure!(requests.len() > 1 && ["POST", "PUT"].contains(&requests[0].method.as_str()), needs);
    let create = requests.remove(0);
    for Request { line, method, url, .. } in requests.iter().chain([&create]) {
        let place = format!("{name}, line {line}");
        ensure!(url.origin() == read.url.origin(), "{place}: all commands must go to one host");
        ensure!(method != "GET", "{place}: this is a second GET; keep the one that shows the whole document");
    }
    let (made, shown) = (create.segments(), read.segments());
    let shared = made.iter().zip(&shown).take_while(|(a, b)| a == b).count();
    let key = shown.get(shared).or(shown.last());
    let key = key.with_context(|| format!("{name}, line {}: the read's path has no id", read.line))?;
    // The client names the document if the id is in the request that creates it.
    let is_named_by_client =
        made.contains(key) || create.body.as_ref().is_some_and(|body| body.contains(&format!("\"{key}\"")));
    let mut writer =
        Writer { key, code: if is_named_by_client { "id" } else { "key" }, variables: Variables::default() };

    let mut steps =
        [&create, &read].into_iter().chain(&requests).map(|request| writer.step(request)).collect_vec();
    let is_common = |header: &&(String, String)| steps.iter().all(|step| step.headers.contains(header));
    let common = steps[0].headers.iter().filter(is_common).cloned().collect_vec();
    steps.iter_mut().for_each(|step| step.headers.retain(|header| !common.contains(header)));
    steps[0].takes.extend((!is_named_by_client).then(|| ("let.key".to_owned(), "body.id".to_owned())));
    steps[1].takes.push(("document".to_owned(), "body".to_owned()));

    let mut draft = Draft::default();
    draft.comment("Two racing copies of an action send the same body. To tell them apart, use `racer`, which is 1, 2 or 3,");
    draft.comment(r#"as in {"note": {{ "n" ~ racer }}}. For a value that must be unique, such as a name, use {{ id }}."#);
    draft.service(start, None, database).line("\n[http]");
    if start.is_none() {
        draft.set("base_url", &read.url.origin().ascii_serialization());
    }
    draft.headers(&common).section("create", &steps[..1]).section("read", &steps[1..2]);
    for (request, step) in requests.iter().zip(&steps[2..]) {
        draft.action(&action_name(request, key), std::slice::from_ref(step));
    }
    let id = (!is_named_by_client)
        .then(|| "If the create's reply does not have the new id in `id`, correct `let.key`.".to_owned());
    Ok(Drafted {
        files: vec![(FILE.to_owned(), draft.text)],
        notes: id.into_iter().chain(writer.variables.note()).collect(),
        command: format!("lostwrite run --guard {FILE}"),
    })
}

/// What follows the id in its path, or else the field that it sets, or else its method.
fn action_name(request: &Request, key: &str) -> String {
    let segments = request.segments();
    let after_key = segments.iter().skip_while(|segment| *segment != key).skip(1).join("-");
    let body = request.body.as_deref().and_then(|body| serde_json::from_str::<Value>(body).ok());
    let field = body.as_ref().and_then(|body| body.as_object()?.keys().next().cloned());
    Some(after_key).filter(|name| !name.is_empty()).or(field).unwrap_or(request.method.clone())
}

/// Turns requests into steps, with code in place of the document's id and of each secret.
struct Writer<'a> {
    key: &'a str,
    code: &'static str,
    variables: Variables,
}

impl Writer<'_> {
    fn step(&mut self, request: &Request) -> Step {
        let path = request.url.path().split('/').map(|segment| match segment == self.key {
            true => Piece::Code(self.code.to_owned()).form(),
            false => plain_url(segment),
        });
        let path = path.collect_vec().join("/");
        let query = request.url.query().map(|query| format!("?{}", self.form(query))).unwrap_or_default();
        let headers =
            request.headers.iter().map(|(name, value)| (name.clone(), self.variables.header(name, value)));
        let mut headers = headers.collect_vec();
        if let Some((user, password)) = &request.login {
            let user = self.variables.code_for("user", user).unwrap_or_else(|| quoted(user));
            let password = self.variables.code_for("password", password).unwrap_or_default();
            headers.push(("Authorization".to_owned(), basic_login(&user, &password)));
        }
        let body = request.body.as_ref().map(|body| match serde_json::from_str::<Value>(body) {
            Ok(json) => self.piece("", &json).json(),
            Err(_) => {
                headers.push(("Content-Type".to_owned(), "application/x-www-form-urlencoded".to_owned()));
                self.form(body)
            }
        });
        Step { method: request.method.clone(), url: path + &query, headers, body, takes: Vec::new() }
    }

    fn form(&mut self, text: &str) -> String {
        let pairs = url::form_urlencoded::parse(text.as_bytes()).collect_vec();
        Piece::object(pairs.iter().map(|(name, value)| (&**name, self.piece(name, &Value::from(&**value)))))
            .form()
    }

    fn piece(&mut self, name: &str, value: &Value) -> Piece {
        // A number that equals the id is most often a count or an amount.
        let is_key = |text: &str| {
            text == self.key && (text.parse::<u64>().is_err() || name.to_lowercase().ends_with("id"))
        };
        match value {
            Value::Object(members) => {
                // All that is inside `credentials`, say, counts as secret.
                let outer = is_sensitive(name).then_some(name);
                Piece::object(members.iter().map(|(key, member)| {
                    (key.as_str(), self.piece(outer.filter(|_| !is_sensitive(key)).unwrap_or(key), member))
                }))
            }
            Value::Array(items) => Piece::List(items.iter().map(|item| self.piece(name, item)).collect()),
            Value::String(text) if is_key(text) => Piece::Code(self.code.to_owned()),
            Value::Number(number) if is_key(&number.to_string()) => Piece::Code(self.code.to_owned()),
            Value::String(text) => self.variables.code_for(name, text).map_or(value.into(), Piece::Code),
            Value::Number(number) if is_sensitive(name) => {
                let filter = if number.is_f64() { "float" } else { "int" };
                Piece::Code(format!("{} | {filter}", self.variables.holding(name, &number.to_string())))
            }
            _ => value.into(),
        }
    }
}
