//! A real run's report in headless Chromium, driven over its debugging pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::saved::history;
use crate::support::lostwrite;

struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    events: Vec<Value>,
}

impl Browser {
    fn start(profile: &Path) -> Self {
        let chromium = which::which("chromium").expect("this test needs `chromium` on PATH");
        // Chromium reads commands from descriptor 3 and answers on 4. No name resolves, so it reaches no network.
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
            .args([
                "--disable-background-networking",
                "--no-proxy-server",
                "--host-resolver-rules=MAP * ~NOTFOUND",
            ])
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

    fn call(&mut self, method: &str, params: Value) -> Value {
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

    fn evaluate(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true }))["result"]["value"].take()
    }

    #[track_caller]
    fn wait_until(&mut self, condition: &str) {
        for _ in 0..600 {
            if self.evaluate(condition) == true {
                return;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        panic!("never true: {condition}\n{}", self.evaluate("document.body.innerText"));
    }

    fn open(&mut self, page: &Path) {
        let url = url::Url::from_file_path(page).unwrap();
        self.call("Page.navigate", json!({ "url": url.as_str() }));
        self.wait_until(&format!(
            "location.href == {} && document.readyState == 'complete'",
            json!(url.as_str())
        ));
    }

    #[track_caller]
    fn sees(&mut self, selector: &str, count: usize) {
        let shown = "element => element.checkVisibility({ visibilityProperty: true })";
        self.wait_until(&format!(
            "[...document.querySelectorAll({})].filter({shown}).length == {count}",
            json!(selector)
        ));
    }

    /// With the mouse, so that whatever covers the element gets the click instead.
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

    fn choose(&mut self, filter: &str, value: &str) {
        self.evaluate(&format!(
            "{{ const select = document.querySelector('select[name={filter}]'); select.value = '{value}';
                select.dispatchEvent(new Event('change', {{ bubbles: true }})) }}"
        ));
    }

    #[track_caller]
    fn assert_quiet(&self) {
        let complains = |event: &&Value| match event["method"].as_str().unwrap() {
            "Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded" => true,
            "Network.requestWillBeSent" => {
                event["params"]["type"] != "Document"
                    || !event["params"]["request"]["url"].as_str().unwrap().starts_with("file:")
            }
            _ => false,
        };
        assert!(
            self.events.iter().any(|event| event["method"] == "Network.requestWillBeSent"),
            "requests went unwatched"
        );
        assert_eq!(self.events.iter().filter(complains).collect::<Vec<_>>(), Vec::<&Value>::new());
    }
}

impl Drop for Browser {
    /// Chromium ends when its pipe closes, and waiting closes it.
    fn drop(&mut self) {
        self.process.wait().ok();
    }
}

#[test]
#[ignore = "needs chromium"]
fn a_report_can_be_followed_from_the_matrix_to_a_conflict() {
    let here = tempfile::tempdir().unwrap();
    let here = here.path();
    let cells = "--guard keyset-md5 --guard per-key-timestamp --workload overlapping --workload disjoint";
    lostwrite(here, &format!("run {cells} --seed 1 --out run")).exits(1).says("report.html");
    let mut browser = Browser::start(&here.join("profile"));

    browser.open(&here.join("run/report.html"));
    browser.sees(".matrix a", 4);
    browser.sees(".conflict", 0);
    browser.choose("guard", "per-key-timestamp");
    browser.sees(".matrix a", 2);
    browser.sees(".finding, .matrix a.fail", 0);
    browser.choose("guard", "");

    browser.click(".matrix a.fail");
    browser.sees(".matrix", 0);
    browser.sees(".conflict[open] .rule", 1);
    browser.sees(".conflict[open] .arrow.overwrote", 1);
    browser.evaluate("document.querySelector(':target .lanes g.found').focus()");
    browser.wait_until("!tip.hidden && tip.textContent.includes('timestamp')");
    let replay = browser.evaluate("document.querySelector(':target .command code').textContent");
    lostwrite(Path::new("/"), replay.as_str().unwrap().strip_prefix("lostwrite ").unwrap())
        .exits(1)
        .says("expected");
    browser.click(":target .rule a");
    browser.wait_until("location.hash.endsWith('-stale-value-1')");
    browser.sees(".conflict[open] .rule", 1);

    browser.call(
        "Emulation.setDeviceMetricsOverride",
        json!({ "width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false }),
    );
    browser.wait_until("innerWidth == 360 && document.documentElement.scrollWidth <= innerWidth");

    let key = "温度</text></svg></script><img src=x>";
    std::fs::write(here.join("history.jsonl"), history(key, json!("old"))).unwrap();
    lostwrite(here, "check history.jsonl --out check").exits(1).says("stale-value");
    browser.open(&here.join("check/report.html"));
    browser.wait_until(&format!(
        "!document.images.length && document.querySelector('.diff').innerText.includes({})",
        json!(key)
    ));

    browser.call("Emulation.setScriptExecutionDisabled", json!({ "value": true }));
    browser.open(&here.join("run/report.html"));
    browser.sees(".filters", 0);
    browser.click(".matrix a.fail");
    browser.sees(".conflict[open] .rule", 1);
    browser.assert_quiet();
}
