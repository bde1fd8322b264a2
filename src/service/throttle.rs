//! Slows a client down when the service asks for it.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::RETRY_AFTER;
use tokio::time::Instant;

const FIRST_WAIT: Duration = Duration::from_millis(25);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// How long a client waits after a reply.
#[derive(Default)]
pub struct Throttle {
    /// How many replies in a row were 429.
    refusals: u32,
    not_before: Option<Instant>,
}

impl Throttle {
    pub fn hear(&mut self, response: &reqwest::Response) {
        let asked =
            || retry_after(response.headers().get(RETRY_AFTER)?.to_str().ok()?, jiff::Timestamp::now());
        let is_refusal = response.status() == StatusCode::TOO_MANY_REQUESTS;
        self.refusals = if is_refusal { self.refusals + 1 } else { 0 };
        let wait = if is_refusal {
            // The random part keeps clients from all coming back at once.
            let own = (FIRST_WAIT * (1 << (self.refusals - 1).min(4))).mul_f64(rand::random_range(0.5..1.5));
            Some(asked().unwrap_or_default() + own)
        } else {
            (response.status() == StatusCode::SERVICE_UNAVAILABLE).then(asked).flatten()
        };
        self.not_before = wait.map(|wait| Instant::now() + wait);
    }

    /// What is left of the wait.
    pub fn wait(&self) -> Duration {
        self.not_before.map_or(Duration::ZERO, |time| time.saturating_duration_since(Instant::now()))
    }
}

/// Retry-After holds seconds or a date.
fn retry_after(header: &str, now: jiff::Timestamp) -> Option<Duration> {
    let seconds = header.trim().parse::<f64>().ok().or_else(|| {
        Some(jiff::fmt::rfc2822::parse(header).ok()?.timestamp().duration_since(now).as_secs_f64())
    })?;
    Duration::try_from_secs_f64(seconds.clamp(0.0, LONGEST_WAIT.as_secs_f64())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_in_both_forms_and_is_bounded() {
        let now = "2015-10-21T07:28:00Z".parse().unwrap();
        let seconds = |header| retry_after(header, now).map(|wait| wait.as_secs());
        assert_eq!(seconds("2"), Some(2));
        assert_eq!(seconds("Wed, 21 Oct 2015 07:28:05 GMT"), Some(5));
        assert_eq!(seconds("Wed, 21 Oct 2015 07:00:00 GMT"), Some(0));
        assert_eq!(seconds("1e99"), Some(60));
        assert_eq!((seconds("soon"), seconds("NaN")), (None, None));
    }
}
