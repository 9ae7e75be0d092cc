//! Passes findings on as they happen, and keeps the metrics fresh.

use std::net::SocketAddr;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use super::alerts::Alerts;
use super::failure::Failure;
use super::flags::{Flags, WatchFlags};
use super::metrics;
use crate::model::{Progress, Timestamp, Warn};
use crate::report::{Announcement, Metrics, Reports, Sheet, Show};

/// With the 0.7 s for which a record may wait, a finding is told within 2 s of its evidence.
const INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Watch {
    progress: Progress,
    alerts: Option<Alerts>,
    pub(super) findings: Option<Sender<Timestamp>>,
    /// Findings are the output itself, or else lines on standard error unless that is to be quiet.
    is_output: bool,
    warn: Option<Warn>,
    command: String,
    looked_at: Option<Instant>,
}

impl Watch {
    /// Starts what the flags ask for. It also gives the address of the metrics.
    pub(super) fn start(
        flags: &Flags,
        progress: Progress,
        reports: &mut Reports,
        command: String,
        warn: &Warn,
    ) -> Result<(Watch, Option<SocketAddr>), Failure> {
        let WatchFlags { alert, metrics } = &flags.watch;
        let alerts =
            alert.as_ref().filter(|_| reports.is_live()).map(|url| Alerts::start(url, &flags.tls, warn.clone()));
        let alerts = alerts.transpose().map_err(Failure::Usage)?;
        let mut served = None;
        if let Some(address) = *metrics {
            let (metrics, registry) = Metrics::new().map_err(Failure::job)?;
            reports.add_metrics(metrics);
            let unusable = |error| Failure::Job(format!("cannot serve metrics on {address}: {error}"));
            served = Some(metrics::serve(address, registry).map_err(unusable)?);
        }
        let is_output = flags.output.show == Show::Findings;
        let is_told = !is_output && !flags.output.quiet && flags.output.show != Show::Board;
        Ok((
            Watch {
                progress,
                alerts,
                findings: None,
                is_output,
                warn: is_told.then(|| warn.clone()),
                command,
                looked_at: None,
            },
            served,
        ))
    }

    fn look(&mut self, reports: &mut Reports) -> Vec<Announcement> {
        self.looked_at = Some(Instant::now());
        let (health, passed) = self.progress.read();
        let news = reports.watch(health, passed);
        if let Some(ring) = self.findings.as_ref().filter(|_| news.iter().any(Announcement::is_new)) {
            let _ = ring.send(Timestamp::now());
        }
        if let Some(alerts) = &self.alerts {
            for announcement in &news {
                alerts.send(announcement, &self.command);
            }
        }
        news
    }

    /// Follows each batch, and gives what is to be written.
    pub(super) fn step(&mut self, reports: &mut Reports) -> Sheet {
        if self.looked_at.is_some_and(|last| last.elapsed() < INTERVAL) {
            return Sheet::default();
        }
        let news = self.look(reports);
        if self.is_output {
            let text = news.iter().map(|own| own.text(&self.command)).collect();
            return Sheet::of(text, news.iter().map(|own| own.json(&self.command)).collect());
        }
        if let Some(warn) = &self.warn {
            for announcement in &news {
                warn(announcement.headline().trim_end().into());
            }
        }
        Sheet::default()
    }

    /// Posts what has come up since the last look, and gives a sentence if some alerts were not posted.
    pub(super) fn finish(mut self, reports: &mut Reports) -> Option<String> {
        self.alerts.as_ref()?;
        self.look(reports);
        self.alerts?.finish()
    }
}
