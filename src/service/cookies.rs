//! One client's cookies.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use minijinja::Value;
use minijinja::value::Object;
use parking_lot::Mutex;
use reqwest::cookie::{CookieStore, Jar};
use reqwest::header::{HeaderValue, SET_COOKIE};
use url::Url;

use crate::support::secret;

const LOGIN_WORDS: [&str; 7] = ["sess", "sid", "token", "auth", "jwt", "srf", "login"];

/// Enough for a login. Some services go on to send a new value with every reply.
const MOST_REGISTERED: usize = 16;

/// A jar as a browser keeps it. Templates see it as `cookies`.
#[derive(Debug, Default)]
pub struct Cookies {
    jar: Jar,
    /// The latest of each name, whatever its path.
    by_name: Mutex<BTreeMap<String, String>>,
    registered: AtomicUsize,
}

impl Cookies {
    pub fn header_for(&self, url: &Url) -> Option<HeaderValue> {
        self.jar.cookies(url)
    }

    pub fn take_from(&self, response: &reqwest::Response) {
        self.jar.set_cookies(&mut response.headers().get_all(SET_COOKIE).iter(), response.url());
        for cookie in response.cookies() {
            let has_expired = match cookie.max_age() {
                Some(age) => age.is_zero(),
                None => cookie.expires().is_some_and(|end| end <= SystemTime::now()),
            };
            let (name, value) = (cookie.name().to_owned(), cookie.value());
            if has_expired {
                self.by_name.lock().remove(&name);
            } else {
                let is_login = LOGIN_WORDS.iter().any(|word| name.to_lowercase().contains(word));
                let is_new = self.by_name.lock().insert(name, value.to_owned()).as_deref() != Some(value);
                if is_login
                    && is_new
                    && value.len() >= 12
                    && self.registered.fetch_add(1, Relaxed) < MOST_REGISTERED
                {
                    secret::register(value);
                }
            }
        }
    }
}

impl Object for Cookies {
    fn get_value(self: &std::sync::Arc<Self>, name: &Value) -> Option<Value> {
        self.by_name.lock().get(name.as_str()?).map(Value::from)
    }
}
