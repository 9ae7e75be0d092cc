//! Publishes the messages of a replay, and keeps account of what the broker says to each.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use twox_hash::XxHash3_64;

use super::pace::Pace;
use crate::cli::broker::{Answer, Login, Publisher};
use crate::export::words::route;
use crate::model::rabbitmq::{exchange_label, named};
use crate::model::{HashMap, Message, Name, Warn};
use crate::protocol::client::{Outgoing, Returned};
use crate::replay::{Progress, Send, Stage};

/// So many messages may await their confirm. After a crash, that many may arrive twice.
const MOST_OPEN: usize = 256;
const MOST_OPEN_BYTES: usize = 1 << 20;
const MOST_EXCHANGES: usize = 4096;
const MOST_REASONS: usize = 8;
const POLL: Duration = Duration::from_millis(100);
/// A broker that has not blocked the connection may leave all unconfirmed for this long.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// After a signal, confirms are awaited for this long.
const GRACE: Duration = Duration::from_secs(5);
const INTERRUPTED: &str = "it was interrupted";

#[derive(Default)]
pub(super) struct Tally {
    pub(super) confirmed: u64,
    /// No queue took these.
    pub(super) returned: u64,
    /// The broker nacked these, or closed the channel over them.
    pub(super) refused: u64,
    /// These were sent, and never answered.
    pub(super) in_doubt: u64,
    /// This counts the first few reasons for returns and refusals.
    pub(super) reasons: BTreeMap<String, u64>,
}

struct Open {
    number: u64,
    len: usize,
    /// A return has no tag, so it is known by its route and body, and among equals by its properties.
    content: u64,
    properties: u64,
    is_returned: bool,
}

pub(super) struct Sender<'a> {
    login: &'a Login,
    progress: &'a Progress,
    pace: Pace,
    stop: &'a AtomicBool,
    warn: Warn,
    publisher: Option<Publisher>,
    /// These are found by their confirm tags.
    open: BTreeMap<u64, Open>,
    open_bytes: usize,
    /// The broker takes publishes for each of these, or has refused them with these words.
    exchanges: HashMap<Name, Option<String>>,
    largest_taken: usize,
    is_blocked: bool,
    heard_at: Instant,
    tally: Tally,
}

fn content_hash(exchange: &[u8], routing_key: &[u8], body: &[u8]) -> u64 {
    XxHash3_64::oneshot_with_seed(Message::route_of(exchange, routing_key), body)
}

impl Tally {
    fn note(&mut self, reason: String) {
        if self.reasons.len() < MOST_REASONS || self.reasons.contains_key(&reason) {
            *self.reasons.entry(reason).or_default() += 1;
        }
    }

    fn refuse(&mut self, reason: &str) {
        self.refused += 1;
        self.note(format!("refused: {reason}"));
    }
}

/// Every error is a few words that say why the replay cannot go on.
impl<'a> Sender<'a> {
    pub(super) fn new(login: &'a Login, progress: &'a Progress, pace: Pace, stop: &'a AtomicBool, warn: Warn) -> Self {
        Sender {
            login,
            progress,
            pace,
            stop,
            warn,
            publisher: None,
            open: BTreeMap::new(),
            open_bytes: 0,
            exchanges: HashMap::default(),
            largest_taken: MOST_OPEN_BYTES,
            is_blocked: false,
            heard_at: Instant::now(),
            tally: Tally::default(),
        }
    }

    fn connect(&self) -> Result<Publisher, String> {
        let settings = &self.login.settings;
        let mut errors = Vec::new();
        for (host, server) in settings.hosts.iter().enumerate() {
            match Publisher::connect(self.login, host, settings.vhost.as_bytes()) {
                Ok(publisher) => return Ok(publisher),
                Err(error) => errors.push(format!("{server}: {error}")),
            }
        }
        Err(format!("cannot connect to {}", errors.join("; nor to ")))
    }

    fn record(&self, number: u64, stage: Stage) -> Result<(), String> {
        self.progress.set(number, stage).map_err(|error| format!("cannot write the state: {error}"))
    }

    pub(super) fn send(&mut self, send: &Send<'_>) -> Result<(), String> {
        let message = send.outgoing();
        let len = message.body.len() + message.properties.len();
        let verdict = self.exchanges.get(message.exchange);
        if let Some(Some(reason)) = verdict {
            self.tally.refuse(reason);
            return Ok(());
        }
        // A refusal closes the channel, and with it goes every confirm that is due. So a message that may well be
        // refused travels alone.
        let is_trial = verdict.is_none() || len > self.largest_taken;
        let room = if is_trial { 1 } else { MOST_OPEN };
        self.wait_while(|own| own.is_blocked || own.open.len() >= room || own.open_bytes >= MOST_OPEN_BYTES)?;
        if self.publisher.is_none() {
            self.publisher = Some(self.connect()?);
        }
        self.wait_for_turn(send)?;
        self.publish(send.number, &message, len)?;
        if is_trial { self.conclude_trial(&message, len) } else { Ok(()) }
    }

    fn wait_for_turn(&mut self, send: &Send<'_>) -> Result<(), String> {
        let due = self.pace.due(send.record.stamp.moment, Instant::now());
        while !self.stop.load(Ordering::Relaxed) {
            let left = due.saturating_duration_since(Instant::now());
            if let Some(refusal) = self.listen(left.min(POLL))? {
                return Err(refusal);
            }
            if left.is_zero() {
                return Ok(());
            }
        }
        Err(INTERRUPTED.into())
    }

    fn publish(&mut self, number: u64, message: &Outgoing<'_>, len: usize) -> Result<(), String> {
        self.record(number, Stage::Sent)?;
        let Some(publisher) = &mut self.publisher else { return Ok(()) };
        if self.open.is_empty() {
            self.heard_at = Instant::now();
        }
        let content = content_hash(message.exchange, message.routing_key, message.body);
        let properties = XxHash3_64::oneshot(message.properties);
        self.open.insert(publisher.publish(message), Open { number, len, content, properties, is_returned: false });
        self.open_bytes += len;
        Ok(())
    }

    fn conclude_trial(&mut self, message: &Outgoing<'_>, len: usize) -> Result<(), String> {
        let mut refusal = None;
        while refusal.is_none() && !self.open.is_empty() {
            self.check_stop()?;
            refusal = self.listen(POLL)?;
        }
        if self.exchanges.len() == MOST_EXCHANGES {
            self.exchanges.clear();
        }
        let Some(reason) = refusal else {
            self.exchanges.insert(message.exchange.into(), None);
            self.largest_taken = self.largest_taken.max(len);
            return Ok(());
        };
        if let Some((_, Open { number, .. })) = self.open.pop_first() {
            self.open_bytes = 0;
            self.record(number, Stage::Left)?;
        }
        self.tally.refuse(&reason);
        // A topic permission refuses one key, and not the exchange.
        if named(reason.as_bytes(), "exchange") == Some(exchange_label(message.exchange)) && !reason.contains("topic '")
        {
            self.exchanges.insert(message.exchange.into(), Some(reason));
        }
        if let Some(publisher) = self.publisher.take() {
            publisher.close();
        }
        // Only the next connection can tell whether the broker still blocks.
        self.is_blocked = false;
        Ok(())
    }

    fn check_stop(&self) -> Result<(), String> {
        if self.stop.load(Ordering::Relaxed) { Err(INTERRUPTED.into()) } else { Ok(()) }
    }

    fn wait_while(&mut self, must_wait: impl Fn(&Self) -> bool) -> Result<(), String> {
        while must_wait(self) {
            self.check_stop()?;
            if let Some(refusal) = self.listen(POLL)? {
                return Err(refusal);
            }
        }
        Ok(())
    }

    /// Takes all that the broker has said, and waits this long if that is nothing. Gives its words if it has closed the
    /// channel.
    fn listen(&mut self, mut patience: Duration) -> Result<Option<String>, String> {
        while let Some(publisher) = &mut self.publisher {
            let answer = publisher.answer(std::mem::take(&mut patience)).inspect_err(|_| self.publisher = None)?;
            let Some(answer) = answer else { break };
            self.heard_at = Instant::now();
            match answer {
                Answer::Confirm { tag, multiple, is_taken } => self.confirm(tag, multiple, is_taken)?,
                Answer::Return(returned) => self.take_back(&returned),
                Answer::Refusal(words) => return Ok(Some(words)),
                Answer::Blocked(reason) => {
                    self.is_blocked = true;
                    (self.warn)(format!("the broker blocks publishers: {reason}; waiting for it"));
                }
                Answer::Unblocked => {
                    self.is_blocked = false;
                    (self.warn)("the broker takes publishes again".into());
                }
            }
        }
        if !self.open.is_empty() && !self.is_blocked && self.heard_at.elapsed() > LONGEST_SILENCE {
            return Err("the broker confirms nothing".into());
        }
        Ok(None)
    }

    fn take_back(&mut self, Returned { exchange, routing_key, properties, body }: &Returned) {
        let content = content_hash(exchange, routing_key, body);
        let properties = XxHash3_64::oneshot(properties);
        let alike = self.open.values_mut().filter(|open| open.content == content && !open.is_returned);
        if let Some(open) = alike.min_by_key(|open| open.properties != properties) {
            open.is_returned = true;
        }
        self.tally.note(format!("returned: no queue takes {}", route(Some(exchange), Some(routing_key))));
    }

    fn confirm(&mut self, tag: u64, multiple: bool, is_taken: bool) -> Result<(), String> {
        let first = if multiple { 0 } else { tag };
        while let Some((&own, _)) = self.open.range(first..=tag).next()
            && let Some(Open { number, len, is_returned, .. }) = self.open.remove(&own)
        {
            self.open_bytes -= len;
            match (is_returned, is_taken) {
                (true, _) => self.tally.returned += 1,
                (false, true) => self.tally.confirmed += 1,
                (false, false) => self.tally.refuse("a queue did not take it, and may be full"),
            }
            self.record(number, if is_taken && !is_returned { Stage::Confirmed } else { Stage::Left })?;
        }
        Ok(())
    }

    /// Waits for the confirms that are due. `outcome` is that of the sending, and comes back with any later error.
    pub(super) fn finish(mut self, outcome: Result<(), String>) -> (Tally, Result<(), String>) {
        let outcome = outcome.and_then(|()| self.wait_while(|own| !own.open.is_empty()));
        let began = Instant::now();
        while self.check_stop().is_err() && self.publisher.is_some() && !self.open.is_empty() && began.elapsed() < GRACE
        {
            if self.listen(POLL) != Ok(None) {
                break;
            }
        }
        if let Some(publisher) = self.publisher.take() {
            publisher.close();
        }
        self.tally.in_doubt = self.open.len() as u64;
        (self.tally, outcome)
    }
}
