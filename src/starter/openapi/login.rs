//! How requests prove who sends them, by the file's security schemes.

use regex::Regex;
use serde_json::Value;

use super::spec::{Operation, Spec, items, members, segments};
use super::values::writable;
use crate::starter::body::{Piece, basic_login, member, plain_url};
use crate::starter::draft::Step;
use crate::starter::secrets::Variables;

const USER_FIELDS: [&str; 4] = ["username", "email", "login", "user"];
const TOKEN_FIELDS: [&str; 7] =
    ["token", "access_token", "accessToken", "access", "auth_token", "key", "jwt"];

#[derive(Default)]
pub struct Login {
    pub session: Option<Step>,
    pub headers: Vec<(String, String)>,
    pub query: Vec<(String, Piece)>,
}

/// What `operation` asks for. Of several ways, it takes the first that is not a cookie.
pub fn login(spec: &Spec<'_>, operation: Operation<'_>, prefix: &str, variables: &mut Variables) -> Login {
    let schemes = spec.root.get("securityDefinitions").unwrap_or(&spec.root["components"]["securitySchemes"]);
    let ways = items(operation.own.get("security").unwrap_or(&spec.root["security"]));
    let is_awkward = |name: &String| schemes[name]["in"] == "cookie" || schemes[name]["in"] == "query";
    let awkwardness = |way| members(way).filter(|(name, _)| is_awkward(name)).count();
    let easiest = ways.iter().min_by_key(|&way| (members(way).count() == 0, awkwardness(way)));
    let mut login = Login::default();
    for (name, _) in easiest.into_iter().flat_map(members) {
        let scheme = &schemes[name];
        let field = scheme["name"].as_str().unwrap_or("Authorization");
        let http_scheme = scheme["scheme"].as_str().unwrap_or_default();
        if scheme["type"] == "basic" || http_scheme.eq_ignore_ascii_case("basic") {
            let [user, password] = ["API_USER", "API_PASSWORD"].map(|name| variables.named(name));
            login.headers.push((field.to_owned(), basic_login(&user, &password)));
            continue;
        }
        let is_header = scheme["in"].is_null() || scheme["in"] == "header";
        let is_authorization = is_header && field.eq_ignore_ascii_case("authorization");
        let session = is_authorization.then(|| sign_in(spec, scheme, prefix, variables)).flatten();
        let code = if session.is_some() { "token".to_owned() } else { variables.named("API_TOKEN") };
        login.session = session.or(login.session);
        let token = Piece::Code(code);
        match scheme["in"].as_str() {
            Some("query") => login.query.push((field.to_owned(), token)),
            Some("cookie") => {
                login.headers.push(("Cookie".to_owned(), Piece::object([(field, token)]).form()))
            }
            _ => login.headers.push((field.to_owned(), format!("{}{}", word_before(scheme), token.header()))),
        }
    }
    login
}

/// An API key's scheme has no field for it, so generators mention it in the description.
fn word_before(scheme: &Value) -> String {
    let mentioned = Regex::new(r#"(?i)(?:prefix|prepend)\w*[^"'`]{0,12}["'`](\w+) ?["'`]|\b(Bearer)\b"#)
        .expect("it is a constant");
    let found = mentioned.captures(scheme["description"].as_str().unwrap_or_default());
    match found.and_then(|found| found.get(1).or(found.get(2))) {
        _ if scheme["type"] != "apiKey" => "Bearer ".to_owned(),
        word => word.map(|word| format!("{} ", word.as_str())).unwrap_or_default(),
    }
}

/// A request that trades a user's name and password for a token, if the service has one.
fn sign_in(spec: &Spec<'_>, scheme: &Value, prefix: &str, variables: &mut Variables) -> Option<Step> {
    let named = scheme["flows"]["password"]["tokenUrl"].as_str().map(segments);
    spec.paths().filter(|path| !path.contains('{')).find_map(|path| {
        let operation = spec.operation(&segments(path), "POST")?;
        let body = spec.body(operation).filter(|body| body.can_be_written())?;
        let fields = writable(spec, &body.schema);
        let has = |wanted: &&str| fields.iter().any(|(name, _)| name == wanted);
        let user = USER_FIELDS.into_iter().find(has).filter(|_| has(&"password"))?;
        let is_named = named.as_ref().is_some_and(|named| named.ends_with(&segments(operation.path)));
        let reply = spec.reply_schema(operation);
        let token = TOKEN_FIELDS.into_iter().find(|name| reply["properties"][name].is_object());
        let last = segments(operation.path).pop().unwrap_or_default();
        let is_sign_up = ["regist", "signup", "sign-up", "users"].iter().any(|word| last.contains(word));
        let token = token.filter(|_| !is_sign_up).or(is_named.then_some("access_token"))?;
        let grant = is_named.then(|| ("grant_type", Piece::Plain("password".into())));
        let secrets = [(user, "API_USER"), ("password", "API_PASSWORD")]
            .map(|(field, name)| (field, Piece::Code(variables.named(name))));
        let value = Piece::object(grant.into_iter().chain(secrets));
        let content_type = body.is_form().then(|| ("Content-Type".to_owned(), body.content_type.clone()));
        Some(Step {
            method: "POST".to_owned(),
            url: format!("{prefix}{}", plain_url(operation.path)),
            headers: Vec::from_iter(content_type),
            body: Some(if body.is_form() { value.form() } else { value.json() }),
            takes: vec![("let.token".to_owned(), member("body", token))],
        })
    })
}
