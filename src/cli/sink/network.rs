//! Takes lines to a sink on a thread of its own: in batches, to one host after another, until each has arrived.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::flags::Options;
use super::writer::{Shortfall, Sink};
use crate::export::Part;
use crate::model::Warn;

const BATCH_LINES: usize = 1000;
const BATCH_BYTES: usize = 512 << 10;
const USUAL_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const LINE_OVERHEAD: usize = 32;
const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);
const DROP_WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub(super) type JsonLine = Box<[u8]>;

/// Speaks the protocol of a collector or a broker.
pub(super) trait SinkClient: Send + 'static {
    /// Names the hosts. The names appear in messages, so they hold no credentials.
    fn hosts(&self) -> Vec<String>;

    fn blockage(&self) -> Blockage {
        Blockage::default()
    }

    /// Connects to the first host ahead of any record.
    fn open(&mut self) -> Result<(), String> {
        Ok(())
    }

    /// Sends a batch to a host. After an error, the same batch is tried again.
    fn deliver(&mut self, host: usize, batch: &[JsonLine]) -> Result<Option<Refusal>, String>;

    fn close(&mut self) {}
}

/// Holds the cause while a sink has asked its clients to wait.
#[derive(Clone, Default)]
pub(super) struct Blockage(Arc<Mutex<Option<String>>>);

impl Blockage {
    pub(super) fn set(&self, cause: Option<String>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = cause;
    }

    pub(super) fn cause(&self) -> Option<String> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// The sink has answered that it will never take this many lines.
pub(super) struct Refusal {
    pub(super) count: usize,
    pub(super) reason: String,
}

pub(super) struct NetworkSink {
    outbox: Arc<Outbox>,
    budget: usize,
    timeout: Duration,
    blockage: Blockage,
    /// The user has set no timeout, so a sink that has asked for patience gets it.
    outwaits_blockage: bool,
    is_live: bool,
    noun: &'static str,
    total: u64,
    is_signalled: Arc<AtomicBool>,
    /// After a signal, even a sink that answers is waited for only until then.
    deadline: Option<Instant>,
    dropped: u64,
    warned_at: Option<Instant>,
    warn: Warn,
}

/// The lines that the pipeline has written and the sending thread has yet to deliver.
#[derive(Default)]
struct Outbox {
    state: Mutex<OutboxState>,
    changed: Condvar,
}

#[derive(Default)]
struct OutboxState {
    waiting: VecDeque<JsonLine>,
    /// The lines that wait and those on their way take this many bytes.
    bytes: usize,
    arrived: u64,
    /// There has been work, and no answer, since this instant.
    stalled_since: Option<Instant>,
    last_error: Option<String>,
    is_ending: bool,
    is_given_up: bool,
    has_ended: bool,
}

impl Outbox {
    fn lock(&self) -> MutexGuard<'_, OutboxState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for lines and takes a batch of them. Gives `None` when there will be no more.
    fn next_batch(&self) -> Option<Vec<JsonLine>> {
        let waited = self.changed.wait_while(self.lock(), |state| state.waiting.is_empty() && !state.is_ending);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        let mut batch = Vec::new();
        let mut bytes = 0;
        while batch.len() < BATCH_LINES
            && bytes < BATCH_BYTES
            && let Some(line) = state.waiting.pop_front()
        {
            bytes += line.len();
            batch.push(line);
        }
        (!batch.is_empty()).then_some(batch)
    }

    fn send_all(&self, mut client: impl SinkClient, is_live: bool, warn: &Warn) {
        let hosts = client.hosts();
        debug_assert!(!hosts.is_empty(), "a URL without a host is refused");
        let mut host = 0;
        // Without traffic, a wrong password would otherwise show only with the first message.
        if is_live && let Err(error) = client.open() {
            warn(format!("cannot send to {}: {error}; trying again with the first record", hosts[0]));
        }
        while let Some(batch) = self.next_batch() {
            let mut failures = 0;
            let refusal = loop {
                let error = match client.deliver(host, &batch) {
                    Ok(refusal) => break refusal,
                    Err(error) => format!("{}: {error}", hosts[host]),
                };
                if failures < hosts.len() {
                    warn(format!("cannot send to {error}; trying again"));
                }
                let mut state = self.lock();
                if state.is_given_up {
                    return;
                }
                state.last_error = Some(error);
                drop(state);
                host = (host + 1) % hosts.len();
                failures += 1;
                if failures % hosts.len() == 0 {
                    let doublings = (failures / hosts.len() - 1).min(8);
                    std::thread::sleep((FIRST_PAUSE * (1 << doublings)).min(LONGEST_PAUSE));
                }
            };
            if failures > 0 {
                warn(format!("sending to {} now", hosts[host]));
            }
            let mut state = self.lock();
            let refused = refusal.as_ref().map_or(0, |refusal| refusal.count.min(batch.len()));
            state.arrived += (batch.len() - refused) as u64;
            state.bytes -= batch.iter().map(|line| line.len() + LINE_OVERHEAD).sum::<usize>();
            state.stalled_since = (state.bytes > 0).then(Instant::now);
            if let Some(Refusal { reason, .. }) = refusal {
                let error = format!("{}: {reason}", hosts[host]);
                if state.last_error.as_ref() != Some(&error) {
                    warn(format!("refused by {error}"));
                }
                state.last_error = Some(error);
            }
            self.changed.notify_all();
        }
        client.close();
        self.lock().has_ended = true;
        self.changed.notify_all();
    }
}

impl NetworkSink {
    pub(super) fn start(client: impl SinkClient, options: &Options<'_>) -> Result<NetworkSink, String> {
        let outbox = Arc::<Outbox>::default();
        let own = outbox.clone();
        let blockage = client.blockage();
        let warn = options.warn.clone();
        let is_live = options.is_live;
        std::thread::Builder::new()
            .name("sink".into())
            .spawn(move || own.send_all(client, is_live, &warn))
            .map_err(|error| error.to_string())?;
        let noun = if options.output.format.is_spans() { "spans" } else { "records" };
        let budget = options.limits.sink_backlog_bytes();
        let timeout = options.flags.sink_timeout.unwrap_or(USUAL_TIMEOUT);
        Ok(NetworkSink {
            outbox,
            budget,
            timeout,
            blockage,
            outwaits_blockage: options.flags.sink_timeout.is_none(),
            is_live,
            noun,
            total: 0,
            is_signalled: options.is_signalled.clone(),
            deadline: None,
            dropped: 0,
            warned_at: None,
            warn: options.warn.clone(),
        })
    }

    /// Waits until `is_done`, and gives up for good once the sink has not answered for the whole timeout.
    fn wait_until(&mut self, is_done: impl Fn(&OutboxState) -> bool) {
        let mut state = self.outbox.lock();
        let began = Instant::now();
        while !is_done(&state) && !state.is_given_up {
            if self.deadline.is_none() && self.is_signalled.load(Ordering::Relaxed) {
                self.deadline = Instant::now().checked_add(self.timeout);
            }
            if self.outwaits_blockage && self.blockage.cause().is_some() {
                state.stalled_since = Some(Instant::now());
            }
            let is_silent = state.stalled_since.unwrap_or(began).elapsed() >= self.timeout;
            if is_silent || self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                state.is_given_up = true;
                state.last_error = self.blockage.cause().or(state.last_error.take());
                if !is_silent {
                    state.last_error.get_or_insert_with(|| "it was too slow".into());
                }
            } else {
                state =
                    self.outbox.changed.wait_timeout(state, SIGNAL_INTERVAL).unwrap_or_else(PoisonError::into_inner).0;
            }
        }
    }

    fn note_dropped(&mut self, count: u64) {
        self.dropped += count;
        if self.is_live && count > 0 && self.warned_at.is_none_or(|at| at.elapsed() >= DROP_WARNING_INTERVAL) {
            self.warned_at = Some(Instant::now());
            (self.warn)(format!("the sink does not keep up; {} {} were dropped so far", self.dropped, self.noun));
        }
    }
}

impl Sink for NetworkSink {
    fn write(&mut self, part: &Part) -> io::Result<()> {
        let lines = || part.bytes.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        let count = lines().count() as u64;
        self.total += count;
        let budget = self.budget;
        if !self.is_live {
            self.wait_until(|state| state.bytes < budget);
        }
        let mut state = self.outbox.lock();
        if state.bytes >= budget || state.is_given_up {
            drop(state);
            self.note_dropped(count);
            return Ok(());
        }
        for line in lines() {
            state.bytes += line.len() + LINE_OVERHEAD;
            state.waiting.push_back(line.into());
            state.stalled_since.get_or_insert_with(Instant::now);
        }
        self.outbox.changed.notify_all();
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<Option<Shortfall>> {
        self.outbox.lock().is_ending = true;
        self.outbox.changed.notify_all();
        self.wait_until(|state| state.has_ended);
        let state = self.outbox.lock();
        let total = self.total;
        let count = total - state.arrived;
        let cause = state.last_error.as_deref().unwrap_or(if state.is_given_up {
            "it did not answer"
        } else {
            "it was too slow"
        });
        let sentence = format!("{count} of {total} {} are not known to have reached the sink ({cause})", self.noun);
        Ok((count > 0).then_some(Shortfall { count, sentence }))
    }
}
