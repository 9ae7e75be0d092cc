//! Posts findings to a webhook, from a thread of its own so that the trace never waits for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;

use super::address::{Address, Url, basic_authorization};
use super::http_answer::{may_pass, wait_asked_for};
use super::http_proxy::proxy_for;
use super::tls_files::TlsFiles;
use crate::export::words::counted;
use crate::model::Warn;
use crate::report::Announcement;

const MOST_WAITING: usize = 50;
/// So many alerts go out at once, and after that one in each interval. Chat services take about one a second.
const BURST: u32 = 10;
const INTERVAL: Duration = Duration::from_secs(3);
const TIMEOUT: Duration = Duration::from_secs(10);
const TRIES: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_FLUSH: Duration = Duration::from_secs(3);

pub(super) struct Alerts {
    waiting: SyncSender<Value>,
    counts: Arc<Counts>,
    done: Receiver<()>,
}

#[derive(Default)]
struct Counts {
    /// These alerts have not been accepted, whether they wait, were refused or had no room.
    unsent: AtomicU64,
    /// These had no room, and no later alert has said so yet.
    left_out: AtomicU64,
}

struct Webhook {
    agent: ureq::Agent,
    url: Url,
    proxy: Option<ureq::Proxy>,
    authorization: Option<String>,
}

/// Puts a finding in a block of code, in which a captured name can neither mention anyone nor become a link.
fn chat_text(announcement: &Announcement, command: &str) -> String {
    let text =
        announcement.text(command).replace('`', "'").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!(
        "amqp-pcap: {} {}\n```\n{}\n```",
        announcement.finding.kind.name(),
        announcement.turn.name(),
        text.trim_end()
    )
}

impl Webhook {
    /// An error has its cause, and the pause that the server asks for if another try may help.
    fn post(&self, alert: &Value) -> Result<(), (String, Option<Duration>)> {
        let request =
            self.agent.post(self.url.whole()).config().proxy(self.proxy.clone()).http_status_as_error(false).build();
        let request = self.authorization.iter().fold(request, |request, value| request.header("Authorization", value));
        // The words of an error may hold the URL, whose path is a secret.
        let answer = request.content_type("application/json").send(alert.to_string()).map_err(|error| match error {
            ureq::Error::Io(error) => (error.kind().to_string(), Some(Duration::ZERO)),
            ureq::Error::Timeout(_) => ("no answer in time".into(), Some(Duration::ZERO)),
            _ => ("it cannot be reached".into(), Some(Duration::ZERO)),
        })?;
        let status = answer.status();
        if status.is_success() {
            return Ok(());
        }
        let asked = answer.headers().get("Retry-After");
        let asked = asked.and_then(|value| wait_asked_for(value.to_str().ok()?, SystemTime::now()));
        let pause = may_pass(status.as_u16()).then(|| asked.unwrap_or_default());
        Err((format!("it answered {status}"), pause))
    }

    fn deliver(&self, alert: &Value) -> Result<(), String> {
        let mut failures = 0;
        loop {
            let Err((cause, pause)) = self.post(alert) else { return Ok(()) };
            failures += 1;
            let Some(pause) = pause.filter(|_| failures < TRIES) else { return Err(cause) };
            std::thread::sleep(pause.max(FIRST_PAUSE * (1 << (failures - 1))).min(LONGEST_PAUSE));
        }
    }

    fn run(&self, waiting: Receiver<Value>, counts: &Counts, warn: &Warn) {
        // The rate is kept as the time by which all alerts so far would have gone out at one in each interval.
        let mut due = Instant::now();
        let mut is_failing = false;
        for mut alert in waiting {
            std::thread::sleep(due.saturating_duration_since(Instant::now() + INTERVAL * (BURST - 1)));
            due = due.max(Instant::now()) + INTERVAL;
            let left_out = counts.left_out.swap(0, Ordering::Relaxed);
            if left_out > 0 {
                let text = alert["text"].as_str().unwrap_or_default();
                alert["text"] = format!("{text}\n{} left out, as too many came.", counted(left_out, "alert")).into();
                alert["left_out"] = left_out.into();
            }
            match self.deliver(&alert) {
                Ok(()) => {
                    counts.unsent.fetch_sub(1, Ordering::Relaxed);
                    is_failing = false;
                }
                Err(cause) if !std::mem::replace(&mut is_failing, true) => {
                    warn(format!("cannot post an alert to {}: {cause}", self.url.origin()));
                }
                Err(_) => {}
            }
        }
    }
}

impl Alerts {
    pub(super) fn start(url: &str, tls: &TlsFiles, warn: Warn) -> Result<Alerts, String> {
        let is_http = ["http://", "https://"].iter().any(|scheme| url.to_ascii_lowercase().starts_with(scheme));
        let address = Address::parse(url).filter(|address| is_http && address.urls.len() == 1);
        let Address { mut urls, user, password } = address.ok_or("--alert should look like https://host/path")?;
        let url = urls.remove(0);
        let authorization =
            user.map(|user| basic_authorization(user.as_bytes(), password.unwrap_or_default().as_bytes()));
        let webhook = Webhook { agent: tls.http_agent(TIMEOUT)?, proxy: proxy_for(&url)?, url, authorization };
        let (waiting, taken) = sync_channel(MOST_WAITING);
        let (finished, done) = channel();
        let counts = Arc::<Counts>::default();
        let shared = counts.clone();
        let post = move || {
            webhook.run(taken, &shared, &warn);
            let _ = finished.send(());
        };
        std::thread::Builder::new().name("alerts".into()).spawn(post).map_err(|error| error.to_string())?;
        Ok(Alerts { waiting, counts, done })
    }

    pub(super) fn send(&self, announcement: &Announcement, command: &str) {
        let mut alert = announcement.json(command);
        alert["summary"] = alert["text"].take();
        alert["text"] = chat_text(announcement, command).into();
        self.counts.unsent.fetch_add(1, Ordering::Relaxed);
        if self.waiting.try_send(alert).is_err() {
            self.counts.left_out.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Waits briefly for the last alerts, and gives a sentence if some were not posted.
    pub(super) fn finish(self) -> Option<String> {
        drop(self.waiting);
        let _ = self.done.recv_timeout(LONGEST_FLUSH);
        let unsent = self.counts.unsent.load(Ordering::Relaxed);
        (unsent > 0).then(|| format!("{} could not be posted.", counted(unsent, "alert")))
    }
}
