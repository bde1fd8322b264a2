//! What the tests do to a page, in any browser.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

pub trait Browser {
    fn evaluate(&mut self, script: &str) -> Value;

    fn navigate(&mut self, url: &str);

    /// With the mouse, so that whatever covers the element gets the click instead.
    fn click(&mut self, selector: &str);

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

    /// `rest` is the address's query and fragment.
    fn open(&mut self, page: &Path, rest: &str) {
        self.visit(&format!("{}{rest}", url::Url::from_file_path(page).unwrap()));
    }

    fn visit(&mut self, url: &str) {
        self.navigate(url);
        self.wait_until(&format!("location.href == {} && document.readyState == 'complete'", json!(url)));
    }

    #[track_caller]
    fn sees(&mut self, selector: &str, count: usize) {
        let shown = "element => element.checkVisibility({ visibilityProperty: true })";
        self.wait_until(&format!(
            "[...document.querySelectorAll({})].filter({shown}).length == {count}",
            json!(selector)
        ));
    }

    #[track_caller]
    fn reads(&mut self, selector: &str, text: &str) {
        let shows =
            format!("element => element.checkVisibility() && element.innerText.includes({})", json!(text));
        self.wait_until(&format!("[...document.querySelectorAll({})].some({shows})", json!(selector)));
    }

    fn choose(&mut self, filter: &str, value: &str) {
        self.evaluate(&format!(
            "{{ const select = document.querySelector('select[name={filter}]'); select.value = '{value}';
                select.dispatchEvent(new Event('change', {{ bubbles: true }})) }}"
        ));
    }
}
