//! Posts lists of spans or records to a collector.

use std::time::{Duration, Instant, SystemTime};

use super::flags::Options;
use super::network::{JsonLine, Refusal, SinkClient};
use crate::cli::address::{Address, Url, basic_authorization, decoded, variable};
use crate::cli::http_answer::{Answer, Secrets, may_pass, start_of_body, wait_asked_for};
use crate::cli::http_proxy::proxy_for;
use crate::export::Format;

/// The timeout is short enough to try another host within the default `--sink-timeout`.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct HttpClient {
    agent: ureq::Agent,
    collectors: Vec<Collector>,
    headers: Vec<(String, String)>,
    secrets: Secrets,
    format: Format,
    progress: Progress,
}

struct Collector {
    url: Url,
    proxy: Option<ureq::Proxy>,
    /// The collector has asked to be left alone until then.
    busy_until: Option<Instant>,
}

/// How far a batch has come. It outlasts an error, so that the next try repeats no part that was answered.
#[derive(Default)]
struct Progress {
    answered: usize,
    /// After a 413, a request holds at most this many lines.
    most_lines: Option<usize>,
    refusal: Option<Refusal>,
}

pub(super) fn address(url: &str) -> Result<Address, &'static str> {
    let address = Address::parse(url).filter(|address| !address.urls.is_empty());
    address.ok_or("-o should look like http://host:9411, with any password percent-encoded")
}

/// The variable for traces replaces the general one, as OpenTelemetry specifies.
fn otlp_headers() -> Vec<(String, String)> {
    let listed = variable("OTEL_EXPORTER_OTLP_TRACES_HEADERS").or_else(|| variable("OTEL_EXPORTER_OTLP_HEADERS"));
    let pairs = listed.iter().flat_map(|listed| listed.split(',')).filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (name.trim().into(), decoded(value.trim()))).collect()
}

impl HttpClient {
    pub(super) fn new(url: &str, options: &Options<'_>) -> Result<HttpClient, String> {
        let Address { mut urls, user, password } = address(url)?;
        let format = options.output.format;
        for url in urls.iter_mut().filter(|url| matches!(&*url.path, "" | "/") && format.is_spans()) {
            url.path = if format == Format::Zipkin { "/api/v2/spans" } else { "/v1/traces" }.into();
        }
        let password = password.unwrap_or_default();
        let mut secrets = Secrets::default();
        let mut listed = if format == Format::Otlp { otlp_headers() } else { Vec::new() };
        if let Some(user) = user {
            // Without a password, the user is a token.
            secrets.add(if password.is_empty() { &user } else { &password });
            listed.push(("Authorization".into(), basic_authorization(user.as_bytes(), password.as_bytes())));
        }
        // The last header of a name holds, so the URL's login wins over the environment's.
        let mut headers: Vec<(String, String)> = Vec::new();
        for (name, value) in listed {
            secrets.add_header(&value);
            headers.retain(|(earlier, _)| !earlier.eq_ignore_ascii_case(&name));
            headers.push((name, value));
        }
        for token in urls.iter().flat_map(Url::possible_tokens) {
            secrets.add(token);
            secrets.add(&decoded(token));
        }
        let collectors = urls.into_iter().map(|url| Ok(Collector { proxy: proxy_for(&url)?, url, busy_until: None }));
        let collectors = collectors.collect::<Result<_, String>>()?;
        let agent = options.tls.http_agent(TIMEOUT)?;
        Ok(HttpClient { agent, collectors, headers, secrets, format, progress: Progress::default() })
    }

    fn post(&mut self, host: usize, lines: &[JsonLine]) -> Result<Answer, String> {
        let Collector { url, proxy, busy_until } = &mut self.collectors[host];
        if let Some(until) = busy_until.take() {
            std::thread::sleep(until.saturating_duration_since(Instant::now()));
        }
        let request = self.agent.post(url.whole()).config().proxy(proxy.clone()).http_status_as_error(false).build();
        let request = request.content_type("application/json");
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        request.send(&self.format.list(lines)).map_err(|error| match error {
            ureq::Error::BadUri(_) | ureq::Error::Http(_) => "the URL or a header is not valid".into(),
            error => self.secrets.quote(&error.to_string()),
        })
    }

    fn is_worth_retrying(&self, status: u16) -> bool {
        match self.format {
            // OTLP forbids a client to retry any other status.
            Format::Otlp => matches!(status, 429 | 502..=504),
            _ => may_pass(status),
        }
    }

    /// Reads how many spans an OTLP collector rejected, as it may take only some.
    fn partial_refusal(&self, answer: Answer) -> Option<Refusal> {
        let answer: serde_json::Value = serde_json::from_slice(&start_of_body(answer)).ok()?;
        let rejected = &answer["partialSuccess"]["rejectedSpans"];
        let count = rejected.as_u64().or_else(|| rejected.as_str()?.parse().ok()).filter(|&count| count > 0)?;
        let text = answer["partialSuccess"]["errorMessage"].as_str().filter(|text| !text.is_empty());
        let why = text.map(|text| format!(": {}", self.secrets.quote(text))).unwrap_or_default();
        Some(Refusal { count: count as usize, reason: format!("it rejected some spans{why}") })
    }
}

impl SinkClient for HttpClient {
    fn hosts(&self) -> Vec<String> {
        self.collectors.iter().map(|collector| collector.url.origin()).collect()
    }

    fn deliver(&mut self, host: usize, batch: &[JsonLine]) -> Result<Option<Refusal>, String> {
        while self.progress.answered < batch.len() {
            let rest = &batch[self.progress.answered..];
            let lines = &rest[..self.progress.most_lines.unwrap_or(usize::MAX).min(rest.len())];
            let answer = self.post(host, lines)?;
            let refusal = match answer.status().as_u16() {
                200..300 => self.partial_refusal(answer),
                413 if lines.len() > 1 => {
                    self.progress.most_lines = Some(lines.len().div_ceil(2));
                    continue;
                }
                status if self.is_worth_retrying(status) => {
                    let asked = answer.headers().get("Retry-After").and_then(|value| value.to_str().ok());
                    let wait = asked.and_then(|value| wait_asked_for(value, SystemTime::now()));
                    self.collectors[host].busy_until = wait.map(|wait| Instant::now() + wait);
                    return Err(self.secrets.describe(answer));
                }
                _ => Some(Refusal { count: lines.len(), reason: self.secrets.describe(answer) }),
            };
            self.progress.answered += lines.len();
            // One huge line must not make all that follow it travel alone.
            self.progress.most_lines = self.progress.most_lines.map(|most| most + most.div_ceil(4));
            if let Some(Refusal { count, reason }) = refusal {
                let earlier = self.progress.refusal.as_ref().map_or(0, |earlier| earlier.count);
                self.progress.refusal = Some(Refusal { count: earlier + count.min(lines.len()), reason });
            }
        }
        Ok(std::mem::take(&mut self.progress).refusal)
    }
}
