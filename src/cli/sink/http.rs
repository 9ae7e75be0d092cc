//! Posts lists of spans or records to a collector.

use std::time::Duration;

use super::flags::Options;
use super::network::{JsonLine, Refusal, SinkClient};
use crate::cli::address::{Address, Url, basic_authorization, decoded, variable};
use crate::export::Format;

/// The timeout is short enough to try another host within the default `--sink-timeout`.
const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_ANSWER: u64 = 64 << 10;

pub(super) struct HttpClient {
    agent: ureq::Agent,
    urls: Vec<Url>,
    headers: Vec<(String, String)>,
    format: Format,
}

pub(super) fn address(url: &str) -> Result<Address, &'static str> {
    let address = Address::parse(url).filter(|address| !address.urls.is_empty());
    address.ok_or("-o should look like http://host:9411, with any password percent-encoded")
}

impl HttpClient {
    pub(super) fn new(url: &str, options: &Options<'_>) -> Result<HttpClient, String> {
        let Address { mut urls, user, password } = address(url)?;
        let format = options.output.format;
        for url in urls.iter_mut().filter(|url| matches!(&*url.path, "" | "/") && format.is_spans()) {
            url.path = if format == Format::Zipkin { "/api/v2/spans" } else { "/v1/traces" }.into();
        }
        let mut headers = Vec::new();
        if let Some(user) = user {
            let login = basic_authorization(user.as_bytes(), password.unwrap_or_default().as_bytes());
            headers.push(("Authorization".into(), login));
        }
        let listed = variable("OTEL_EXPORTER_OTLP_HEADERS").filter(|_| format == Format::Otlp).unwrap_or_default();
        let pairs = listed.split(',').filter_map(|pair| pair.split_once('='));
        headers.extend(pairs.map(|(name, value)| (name.trim().into(), decoded(value.trim()))));
        Ok(HttpClient { agent: options.tls.http_agent(TIMEOUT)?, urls, headers, format })
    }
}

/// Reads how many spans an OTLP collector rejected, as it may take only some.
fn partial_refusal(answer: &[u8]) -> Option<Refusal> {
    let answer: serde_json::Value = serde_json::from_slice(answer).ok()?;
    let rejected = &answer["partialSuccess"]["rejectedSpans"];
    let count = rejected.as_u64().or_else(|| rejected.as_str()?.parse().ok()).filter(|&count| count > 0)?;
    Some(Refusal { count: count as usize, reason: "it rejected some spans".into() })
}

impl SinkClient for HttpClient {
    fn hosts(&self) -> Vec<String> {
        self.urls.iter().map(Url::origin).collect()
    }

    fn deliver(&mut self, host: usize, batch: &[JsonLine]) -> Result<Option<Refusal>, String> {
        let request = self.agent.post(self.urls[host].whole()).content_type("application/json");
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let refused = |status| Ok(Some(Refusal { count: batch.len(), reason: format!("HTTP status {status}") }));
        match request.send(&self.format.list(batch)) {
            Ok(answer) if answer.status().is_success() => {
                let body = answer.into_body().into_with_config().limit(LONGEST_ANSWER).read_to_vec();
                Ok(partial_refusal(&body.unwrap_or_default()))
            }
            Ok(redirect) => refused(redirect.status().as_u16()),
            Err(ureq::Error::StatusCode(status @ (408 | 429 | 500..))) => Err(format!("HTTP status {status}")),
            Err(ureq::Error::StatusCode(status)) => refused(status),
            Err(ureq::Error::BadUri(_) | ureq::Error::Http(_)) => Err("the URL or a header is not valid".into()),
            Err(error) => Err(error.to_string()),
        }
    }
}
