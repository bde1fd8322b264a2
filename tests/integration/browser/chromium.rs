//! Headless Chromium, driven over its debugging pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::page::Browser;

/// A name for this machine under which a page is no secure context, as on a CI system's plain HTTP server.
pub const HOST: &str = "reports.test";

pub struct Chromium {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    events: Vec<Value>,
}

impl Chromium {
    pub fn start(profile: &Path) -> Self {
        let chromium = which::which("chromium").expect("this test needs `chromium` on PATH");
        // Chromium reads commands from descriptor 3 and answers on 4. No other name resolves, so it reaches no network.
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"])
            .arg(chromium)
            .args([
                "--headless",
                "--no-sandbox",
                "--disable-gpu",
                "--remote-debugging-pipe",
                "--window-size=1280,900",
            ])
            .args(["--disable-background-networking", "--no-proxy-server"])
            .arg(format!("--host-resolver-rules=MAP {HOST} 127.0.0.1, MAP * ~NOTFOUND"))
            .arg(format!("--user-data-dir={}", profile.display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self { process, replies, session: None, calls: 0, events: Vec::new() };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].take();
        browser.session = Some(
            browser.call("Target.attachToTarget", json!({ "targetId": tab, "flatten": true }))["sessionId"]
                .take(),
        );
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Emulation.setFocusEmulationEnabled", json!({ "enabled": true }));
        browser
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut message = json!({ "id": self.calls, "method": method, "params": params });
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        write!(self.process.stdin.as_ref().unwrap(), "{message}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            let mut reply: Value =
                serde_json::from_slice(bytes.strip_suffix(&[0]).expect("Chromium ended")).unwrap();
            if reply["id"] == self.calls {
                assert!(reply["error"].is_null(), "{method}: {reply}");
                return reply["result"].take();
            }
            self.events.push(reply);
        }
    }

    pub fn resize(&mut self, width: u32) {
        let metrics = json!({ "width": width, "height": 700, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", metrics);
        self.wait_until(&format!("innerWidth == {width}"));
    }

    pub fn shift_tab(&mut self) {
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({ "type": kind, "key": "Tab", "windowsVirtualKeyCode": 9, "modifiers": 8 }),
            );
        }
    }

    #[track_caller]
    pub fn assert_quiet(&self) {
        let complains = |event: &&Value| match event["method"].as_str().unwrap() {
            "Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded" => true,
            "Network.requestWillBeSent" => event["params"]["type"] != "Document",
            _ => false,
        };
        assert!(
            self.events.iter().any(|event| event["method"] == "Network.requestWillBeSent"),
            "requests went unwatched"
        );
        assert_eq!(self.events.iter().filter(complains).collect::<Vec<_>>(), Vec::<&Value>::new());
    }
}

impl Browser for Chromium {
    fn evaluate(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true }))["result"]["value"].take()
    }

    fn navigate(&mut self, url: &str) {
        self.call("Page.navigate", json!({ "url": url }));
    }

    fn click(&mut self, selector: &str) {
        let middle = self.evaluate(&format!(
            "{{ const element = document.querySelector({}); element.scrollIntoView({{ block: 'center', inline: 'center' }});
                const box = element.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2] }}",
            json!(selector)
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            self.call(
                "Input.dispatchMouseEvent",
                json!({ "type": kind, "x": middle[0], "y": middle[1], "button": "left", "clickCount": 1 }),
            );
        }
    }
}

impl Drop for Chromium {
    /// Chromium ends when its pipe closes, and waiting closes it.
    fn drop(&mut self) {
        self.process.wait().ok();
    }
}
