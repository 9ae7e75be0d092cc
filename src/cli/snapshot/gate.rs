//! Puts snapshots into the packets of a live source.
//!
//! A snapshot is of use only before the packets that need it. So these wait in a spool, with all that come after them,
//! while the broker is asked. The trace and a saved file then see the same, and no record comes out of its order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::asker::Asker;
use super::newcomers::Newcomers;
use super::pace::{Need, Pace};
use crate::capture::{BATCH_BYTES, Batch, Source, Spool};
use crate::export::words::counted;
use crate::model::{Health, Limits, Timestamp, Warn};
use crate::topology::Snapshot;
use crate::topology::snapshot::{exact_time, packed};

/// A new connection has this long to log in, or to turn out to be a health check.
const SETTLING: Duration = Duration::from_millis(100);
/// While the spool is emptied, a source that was idle is asked this seldom, as it then keeps its caller waiting.
const IDLE_SOURCE: Duration = Duration::from_millis(250);
/// The end of a run waits this long for a last snapshot.
const LAST_WAIT: Duration = Duration::from_secs(10);

type Answer = Result<(Vec<Value>, Vec<Snapshot>), String>;

struct Asking {
    need: Need,
    began: Instant,
    /// The batches from this one on wait for the answer.
    from: u64,
}

pub(in crate::cli) struct Gate {
    source: Box<dyn Source>,
    spool: Spool,
    /// So many batches have entered the spool, and left it.
    entered: u64,
    left: u64,
    /// The source is next read at this time, or once the batch with this number has left.
    next_read: (Instant, u64),
    has_source_ended: bool,
    newcomers: Newcomers,
    pace: Pace,
    /// The trace sets this when it meets something that a snapshot may name.
    pub(in crate::cli) has_met_unknown: Arc<AtomicBool>,
    requests: Sender<()>,
    answers: Receiver<Answer>,
    asking: Option<Asking>,
    /// These go before the next packet.
    ready: Vec<Value>,
    has_had_packet: bool,
    has_stopped: bool,
    /// The last snapshot failed, so the next one may well fail too, and is not waited for until it begins.
    is_failing: bool,
    failures: u64,
    last_failure: String,
    overflows: u64,
    health: Health,
    warn: Warn,
}

fn answer(asker: &mut Asker) -> Answer {
    let documents = asker.ask()?;
    let snapshots = documents.iter().map(Snapshot::parse).collect::<Result<_, _>>();
    Ok((documents, snapshots.map_err(|cause| format!("the broker's answer is of no use: {cause}"))?))
}

impl Gate {
    /// Takes the first snapshots, shows them to `first`, and keeps what the source gives meanwhile.
    pub(in crate::cli) fn start(
        source: Box<dyn Source>,
        mut asker: Asker,
        limits: Limits,
        warn: Warn,
        first: impl FnOnce(&[Snapshot]),
    ) -> Result<Gate, String> {
        let (requests, requested) = channel();
        let (answering, answers) = channel();
        let serve = move || while requested.recv().is_ok() && answering.send(answer(&mut asker)).is_ok() {};
        std::thread::Builder::new().name("snapshots".into()).spawn(serve).map_err(|error| error.to_string())?;
        let mut gate = Gate {
            source,
            spool: Spool::new(limits.spool_bytes(), limits.spool_file_bytes()),
            entered: 0,
            left: 0,
            next_read: (Instant::now(), 0),
            has_source_ended: false,
            newcomers: Newcomers::new(limits.connections()),
            pace: Pace::new(Instant::now()),
            has_met_unknown: Arc::default(),
            requests,
            answers,
            asking: None,
            ready: Vec::new(),
            has_had_packet: false,
            has_stopped: false,
            is_failing: false,
            failures: 0,
            last_failure: String::new(),
            overflows: 0,
            health: Health::default(),
            warn,
        };
        gate.ask(Need::None);
        loop {
            let can_read = !gate.has_source_ended && !gate.spool.is_full();
            if can_read {
                gate.read();
            }
            if let Some(answer) = gate.wait(if can_read { Duration::ZERO } else { SETTLING }) {
                let answer = answer?;
                for remark in answer.1.iter().flat_map(|snapshot| &snapshot.remarks) {
                    (gate.warn)(remark.clone());
                }
                first(&answer.1);
                gate.take(Ok(answer));
                return Ok(gate);
            }
        }
    }

    fn ask(&mut self, need: Need) {
        self.has_met_unknown.store(false, Ordering::Relaxed);
        // If the thread has gone, waiting for the answer says so.
        let _ = self.requests.send(());
        self.asking = Some(Asking { need, began: Instant::now(), from: self.entered });
    }

    fn wait(&self, longest: Duration) -> Option<Answer> {
        match self.answers.recv_timeout(longest) {
            Ok(answer) => Some(answer),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Err("the thread that asks has ended".into())),
        }
    }

    fn take(&mut self, answer: Answer) {
        let Some(Asking { need, began, .. }) = self.asking.take() else { return };
        self.pace.note(need, began, Instant::now());
        self.is_failing = answer.is_err();
        match answer {
            Ok((documents, snapshots)) => {
                for snapshot in &snapshots {
                    self.newcomers.learn_ports(snapshot);
                }

                self.newcomers.settle(&snapshots, began);
                // Until there is a packet, the latest serves for all.
                self.ready = documents;
            }
            Err(cause) => {
                if cause != self.last_failure {
                    (self.warn)(format!("{cause}; going on with the last snapshot"));
                }
                self.failures += 1;
                self.last_failure = cause;
                self.newcomers.give_up();
            }
        }
    }

    fn read(&mut self) {
        match self.source.next_batch() {
            Some(batch) => self.enter(batch),
            None => self.has_source_ended = true,
        }
    }

    fn enter(&mut self, batch: Batch) {
        let is_busy = batch.bytes.len() >= BATCH_BYTES / 2;
        self.next_read = (Instant::now() + IDLE_SOURCE, if is_busy { self.left + 2 } else { u64::MAX });
        self.newcomers.scan(&batch, self.entered);
        self.spool.push(batch);
        self.entered += 1;
    }

    fn need(&self) -> Need {
        match self.newcomers.oldest() {
            Some((_, seen)) if seen.elapsed() >= SETTLING => Need::Newcomer,
            _ if self.has_met_unknown.load(Ordering::Relaxed) => Need::Unknown,
            _ => Need::None,
        }
    }

    fn is_held(&self) -> bool {
        let newcomer = self.newcomers.oldest().filter(|_| !self.is_failing);
        let firsts = [self.asking.as_ref().map(|asking| asking.from), newcomer.map(|(batch, _)| batch)];
        firsts.into_iter().flatten().any(|first| first <= self.left)
    }

    fn release(&mut self) -> Option<Batch> {
        let mut batch = self.spool.pop()?.unwrap_or_else(|error| {
            self.health
                .damaged_files
                .push(format!("Packets that waited for a snapshot could not be read back: {error}."));
            Batch::default()
        });
        self.left += 1;
        if self.has_had_packet || !batch.packets.is_empty() {
            let first_packet = batch.packets.first().filter(|_| !self.has_had_packet).map(|packet| packet.time);
            self.has_had_packet = true;
            batch.snapshots = self.take_ready(first_packet);
        }
        Some(batch)
    }

    /// The first snapshot names the first packet. That shows a reader that the capture has not been cut since.
    fn take_ready(&mut self, first_packet: Option<Timestamp>) -> Vec<Arc<[u8]>> {
        let mut documents = std::mem::take(&mut self.ready);
        if let Some(time) = first_packet {
            for document in &mut documents {
                document["first_packet"] = exact_time(time);
            }
        }
        documents.iter().map(packed).collect()
    }

    /// Waits for the snapshot that is under way, and takes one more if a connection is still waiting.
    fn stop(&mut self) {
        self.has_stopped = true;
        while !self.has_source_ended
            && let Some(batch) = self.source.backlog()
        {
            self.enter(batch);
        }
        let deadline = Instant::now() + LAST_WAIT;
        let mut earlier = Vec::new();
        for _ in 0..2 {
            if self.asking.is_none() && self.newcomers.oldest().is_some() {
                self.ask(Need::Newcomer);
            }
            if self.asking.is_some() {
                earlier.append(&mut self.ready);
                let answer = self.wait(deadline.saturating_duration_since(Instant::now()));
                self.take(answer.unwrap_or(Err("the broker did not answer before the run ended".into())));
            }
        }
        self.ready.splice(..0, earlier);
    }
}

impl Source for Gate {
    fn next_batch(&mut self) -> Option<Batch> {
        if self.has_source_ended {
            return self.backlog();
        }
        // An answer waits until the one before it has gone out.
        if self.asking.is_some()
            && (self.ready.is_empty() || !self.has_had_packet)
            && let Some(answer) = self.wait(Duration::ZERO)
        {
            self.take(answer);
        }
        let is_time_to_read = Instant::now() >= self.next_read.0 || self.left >= self.next_read.1;
        if !self.spool.is_full() && (self.spool.is_empty() || self.is_held() || is_time_to_read) {
            self.read();
        }
        let need = self.need();
        if self.asking.is_none() && self.pace.is_due(need, Instant::now()) {
            self.ask(need);
        }
        if self.is_held() {
            if !self.spool.is_full() {
                let snapshots = if self.has_had_packet { self.take_ready(None) } else { Vec::new() };
                return Some(Batch { snapshots, ..Batch::default() });
            }
            self.overflows += 1;
        }
        Some(self.release().unwrap_or_default())
    }

    fn backlog(&mut self) -> Option<Batch> {
        if !self.has_stopped {
            self.stop();
        }
        self.release().or_else(|| {
            let snapshots = self.take_ready(None);
            (!snapshots.is_empty()).then(|| Batch { snapshots, ..Batch::default() })
        })
    }

    fn finish(mut self: Box<Self>) -> Health {
        if self.failures > 0 {
            let count = counted(self.failures, "snapshot");
            self.health
                .remarks
                .push(format!("{count} could not be taken: {}.", self.last_failure.trim_end_matches('.')));
        }
        if self.overflows > 0 {
            self.health.remarks.push(
                "Some packets were traced before the snapshot that they waited for, as there was no room for more. \
                 Raise --memory, or make room in the folder for temporary files."
                    .into(),
            );
        }
        self.health.absorb(self.source.finish());
        self.health
    }
}
