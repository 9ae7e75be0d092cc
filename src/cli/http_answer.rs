//! Reads a server's answer: whether to try again, and words that may be shown.

use std::cmp::Reverse;
use std::io::Read;
use std::time::{Duration, SystemTime};

use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;
use ureq::http::Response;

use super::address::{Address, Url};
use crate::model::printable;

const LONGEST_ANSWER: u64 = 64 << 10;
const QUOTED_CHARACTERS: usize = 200;
/// A wrong `Retry-After` must not silence a live trace for hours.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub(super) type Answer = Response<ureq::Body>;

/// Gives as much of the body as arrives, up to a limit.
pub(super) fn start_of_body(answer: Answer) -> Vec<u8> {
    let mut body = Vec::new();
    let _ = answer.into_body().into_reader().take(LONGEST_ANSWER).read_to_end(&mut body);
    body
}

/// Says whether another try may meet another status.
pub(super) fn may_pass(status: u16) -> bool {
    matches!(status, 408 | 429 | 500..)
}

/// Reads `Retry-After`, which holds seconds or a date.
pub(super) fn wait_asked_for(value: &str, now: SystemTime) -> Option<Duration> {
    let until_date = || {
        let seconds = DateTimeParser::new().parse_timestamp(value).ok()?.as_second().try_into().ok()?;
        Duration::from_secs(seconds).checked_sub(now.duration_since(SystemTime::UNIX_EPOCH).ok()?)
    };
    let wait = value.parse().ok().map(Duration::from_secs).or_else(until_date)?;
    Some(wait.min(LONGEST_WAIT))
}

/// The passwords and tokens of a request, which a server may repeat in its answer.
#[derive(Default)]
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn add(&mut self, secret: &str) {
        let in_json = Value::from(secret).to_string();
        let forms = [secret, &in_json[1..in_json.len() - 1]];
        self.0.extend(forms.into_iter().filter(|form| !form.is_empty()).map(String::from));
        // A short secret must not break up a longer one that holds it.
        self.0.sort_by_key(|secret| Reverse(secret.len()));
    }

    /// A server may repeat a token without the scheme before it.
    pub(super) fn add_header(&mut self, value: &str) {
        self.add(value);
        self.add(value.split_once(' ').map_or("", |(_scheme, token)| token.trim()));
    }

    /// Masks the secrets before it shortens the text, as half a secret would not be found.
    pub(super) fn quote(&self, text: &str) -> String {
        let masked = self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
        let mut line = masked.split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some((end, _)) = line.char_indices().nth(QUOTED_CHARACTERS) {
            line.replace_range(end.., "...");
        }
        printable(line.as_bytes()).into()
    }

    /// Gives the status of an answer that is no success, with the server's reason.
    pub(super) fn describe(&self, answer: Answer) -> String {
        let status = format!("HTTP status {}", answer.status().as_u16());
        if answer.status().is_redirection() {
            let location = answer.headers().get("Location").and_then(|value| Address::parse(value.to_str().ok()?));
            let origin = location.as_ref().and_then(Address::only_url).map(Url::origin);
            let target = origin.map(|origin| format!(" to {}", self.quote(&origin))).unwrap_or_default();
            return format!("{status}, a redirect{target}, which is not followed");
        }
        let body = start_of_body(answer);
        let body = String::from_utf8_lossy(&body);
        let json: Value = serde_json::from_str(&body).unwrap_or_default();
        let reason = ["message", "reason", "error"].into_iter().find_map(|key| json[key].as_str());
        match self.quote(reason.unwrap_or(&body)) {
            reason if reason.is_empty() => status,
            reason => format!("{status}: {reason}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        let seconds = |value| wait_asked_for(value, SystemTime::UNIX_EPOCH).map(|wait| wait.as_secs());
        assert_eq!(seconds("3"), Some(3));
        assert_eq!(seconds("Thu, 01 Jan 1970 00:00:07 GMT"), Some(7));
        assert_eq!(seconds("18446744073709551615"), Some(60));
        assert_eq!(seconds("soon"), None);
    }
}
