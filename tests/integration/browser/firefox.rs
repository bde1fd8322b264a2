//! Headless Firefox, driven over Marionette: each message is its length, a colon and JSON.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use super::page::Browser;

/// It picks a free port. No name resolves, so it reaches no network.
const PREFERENCES: &str = r#"
user_pref("marionette.port", 0);
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
"#;

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub struct Firefox {
    connection: BufReader<TcpStream>,
    _process: Process,
}

impl Firefox {
    pub fn start(profile: &Path) -> Self {
        std::fs::create_dir(profile).unwrap();
        std::fs::write(profile.join("user.js"), PREFERENCES).unwrap();
        let mut command = Command::new("firefox-esr");
        command
            .args(["--headless", "--marionette", "--no-remote", "--profile"])
            .arg(profile)
            .env("HOME", profile);
        let started = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let process = Process(started.expect("this test needs `firefox-esr` on PATH"));
        let connect = |_| {
            std::thread::sleep(Duration::from_millis(100));
            let port = std::fs::read_to_string(profile.join("MarionetteActivePort"))
                .ok()?
                .trim()
                .parse::<u16>()
                .ok()?;
            TcpStream::connect(("127.0.0.1", port)).ok()
        };
        let connection = BufReader::new((0..1800).find_map(connect).expect("Firefox did not start"));
        let mut firefox = Self { connection, _process: process };
        let _greeting = firefox.receive();
        firefox.call("WebDriver:NewSession", json!({}));
        firefox
    }

    fn receive(&mut self) -> Value {
        let mut length = Vec::new();
        self.connection.read_until(b':', &mut length).unwrap();
        let length = String::from_utf8(length).unwrap().trim_end_matches(':').parse().expect("Firefox ended");
        let mut message = vec![0; length];
        self.connection.read_exact(&mut message).unwrap();
        serde_json::from_slice(&message).unwrap()
    }

    fn call(&mut self, command: &str, params: Value) -> Value {
        let message = json!([0, 1, command, params]).to_string();
        self.connection.get_mut().write_all(format!("{}:{message}", message.len()).as_bytes()).unwrap();
        let mut reply = self.receive();
        assert!(reply[2].is_null(), "{command}: {reply}");
        reply[3]["value"].take()
    }
}

impl Browser for Firefox {
    fn evaluate(&mut self, script: &str) -> Value {
        self.call(
            "WebDriver:ExecuteScript",
            json!({ "script": "return eval(arguments[0])", "args": [script], "sandbox": "default" }),
        )
    }

    fn navigate(&mut self, url: &str) {
        self.call("WebDriver:Navigate", json!({ "url": url }));
    }

    fn click(&mut self, selector: &str) {
        let element =
            self.call("WebDriver:FindElement", json!({ "using": "css selector", "value": selector }));
        let id = element.as_object().unwrap().values().next().unwrap().clone();
        self.call("WebDriver:ElementClick", json!({ "id": id }));
    }
}
