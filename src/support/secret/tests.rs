use base64::Engine;
use serde_json::json;

use super::*;

fn knowing(variables: &[(&str, &str)]) -> Known {
    let mut known = Known::default();
    variables.iter().for_each(|(name, value)| known.add_variable(name, value));
    known
}

#[test]
fn passwords_are_masked_wherever_a_url_holds_them() {
    for (url, masked) in [
        ("postgres://app:hunter%402@db:5432/x", "postgres://app:***@db:5432/x"),
        ("mysql://app:un@es/ca#ped@db/x", "mysql://app:***@db/x"),
        (
            "postgres://db/x?password=p@ss:w0rd&sslmode=require",
            "postgres://db/x?password=***&sslmode=require",
        ),
        ("mongodb://app@a:1,b:2/?w=1", "mongodb://app@a:1,b:2/?w=1"),
    ] {
        assert_eq!(mask_url(url), masked);
    }
    assert_eq!(scrub("login failed for hunter@2"), "login failed for ***");
}

#[test]
fn secrets_are_masked_inside_a_command_and_nothing_else_is() {
    let marked = Regex::new("<[^>]*>").unwrap();
    for command in [
        "--param=password=<zq84x>",
        "x --password \\\n  <zq85x> -v",
        "x --token \"<zq 86x>\" -v",
        "x -v --api-key <$zq86y> -v",
        "x -H 'Authorization: <Bearer zq87x>' -v",
        "X-Api-Key: <zq 87y>",
        "x -u me:<zq88x>",
        "API_TOKEN=<zq81x> ./adapter --password <zq82x> --db=mysql://u:<zq83x>@h/d -v",
        "mysql -uroot -p<swordfish> -P 3306",
        "mongosh -u app -p '<zq 89x>'",
        "SENDGRID_KEY=<swordtail> x 'root:<zq90>@tcp(db:3306)/shop'",
        r#"x '{"user": "me", "clientSecret": "<zq\"91>"}' "{\"pwd\":\"<zq92>\"}""#,
        "java -Ddb.password=<zq93> -jar x 'Server=db;Pwd=<zq94;>'",
        "curl 'https://h/x?a=1&access_token=<zq95>&sig=<zq96abc>&b=2' <ghp_0123456789abcdefgh>",
        "psql 'host=db password=<zq97> user=me' -c \"ALTER ROLE me PASSWORD '<zq98>'\"",
        "x --token=<swordfin> app:<zq99ab>@db/shop scott/<zq99cd>@db https://<zq99ef>@host/1",
        "x https://hooks.slack.com/services/<T000/B000/zq99abcdefgh>",
        "docker run python:3.12-slim@sha256:0a1b npx @scope/tool2@1.2 postgres://user123@db me@example.com",
        "cargo run -p adapter2 -- --port 80 --no-password -v --token-file a1b2c3 --param token=none",
        "python -u x.py -parallel -p8080 --key name http://h:80/?to=a@b",
        "PASSWORD=\"$DB_PASSWORD\" x -H \"Authorization: Bearer $TOKEN\" postgres://app:${PASS}@db",
    ] {
        let masked = marked.replace_all(command, MASK);
        assert_eq!(mask_argument(&command.replace(['<', '>'], "")), masked);
    }
}

#[test]
fn an_inherited_secret_is_masked_in_every_spelling() {
    let secret = "Zq/7 é\"<a>&\\n😀+x";
    let known = knowing(&[("DB_PASS", secret), ("DATABASE_URL", "mysql://app:p%40ss9word@db/shop")]);
    let in_json = |text: &str| json!(text).to_string().trim_matches('"').to_owned();
    for spelling in [
        secret.to_owned(),
        in_json(secret),
        in_json(&in_json(secret)),
        r#"Zq\/7 \u00e9\"\u003ca\u003e\u0026\\n\ud83d\ude00+x"#.to_owned(),
        percent_encoding::utf8_percent_encode(secret, percent_encoding::NON_ALPHANUMERIC).to_string(),
        "Zq&#x2F;7 é&quot;&lt;a&gt;&amp;\\n&#128512;+x".to_owned(),
        hex::encode(secret),
        "p@ss9word".to_owned(),
    ] {
        assert_eq!(known.scrub(&format!("bad login {spelling}, try again")), "bad login ***, try again");
    }
    for user in ["me:", "you:", "them:"] {
        let basic = base64::engine::general_purpose::STANDARD.encode(format!("{user}{secret}"));
        let masked = known.scrub(&basic);
        assert!(masked.contains(MASK) && masked.len() <= 14, "{masked}");
    }
}

#[test]
fn a_common_value_shreds_nothing() {
    let known =
        knowing(&[("PGPASSWORD", "postgres"), ("USE_TOKEN", "true"), ("DB_PASS", "1"), ("SECRET", "count")]);
    assert!(known.distinctive.is_empty());
    assert_eq!(
        known.scrub(
            "postgres://postgres:postgres@db password=1 true: 1 counter, no such count, token: expired"
        ),
        "postgres://postgres:***@db password=*** true: 1 counter, no such ***, token: expired"
    );
}

#[test]
fn json_stays_json() {
    for secret in ["nZq71x", "Zq72\",\"x", "12345678901234567890"] {
        register(secret);
    }
    let text = r#"["\nZq71x","a nZq71x","Zq72","x","Zq72\",\"x",12345678901234567890]"#;
    assert_eq!(mask_json(text), r#"["\nZq71x","a ***","Zq72","x","***",12345678901234567890]"#);
}

#[test]
fn a_parameter_is_judged_by_its_name_and_its_value() {
    let is_secret = |name, value| is_secret_param(name, &json!(value));
    assert!(!is_secret("token", "none") && !is_secret("key", "email") && !is_secret("how", "save2x"));
    assert!(
        is_secret("token", "zq73abc")
            && is_secret("password", "two words")
            && is_secret("db", "x://u:zq74@h")
    );
}

#[test]
fn an_inherited_urls_password_may_hold_any_sign() {
    for login in
        ["app:Zq7,ab1", "app:Zq7'ab2", "app:$Zq7ab3", "app:*Zq7ab4", "app:12/Zq7ab5", "app@host:Zq7ab6"]
    {
        let known = knowing(&[("DATABASE_URL", &format!("postgres://{login}@db/shop"))]);
        let (_, password) = login.split_once(':').unwrap();
        assert_eq!(known.scrub(&format!("bad login {password} here")), "bad login *** here");
    }
    let known = knowing(&[("A", "postgres://app:${PASS_1}@db"), ("B", "http://registry:4873/@scope")]);
    assert!(known.values.is_empty());
}

#[test]
fn a_command_holds_a_secret_in_an_option_too() {
    assert!(command_holds_secret("./serve --api-key Zq75abc") && command_holds_secret("./serve -pZq76abc"));
    assert!(!command_holds_secret("./serve --api-key \"$API_KEY\" -p $PORT"));
}
