//! Writes the packets of a live source to the files of a ring.
//!
//! Each file begins with the broker's last snapshots, and with one of the connections that the trace knows to be open.
//! The trace is about a second behind the packets, so those of a new file wait for it.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use super::folder::Folder;
use super::keep::Keep;
use crate::capture::{Batch, PcapngWriter, Source};
use crate::export::words::counted;
use crate::model::{Health, Limits, Timestamp, Warn, printable_path};
use crate::pipeline::Census;

/// A file that could not be written is tried again after this long.
const RETRY: Duration = Duration::from_secs(1);
/// The files from this long before a finding, and after it, are spared.
const AROUND_FINDING: Duration = Duration::from_secs(30);

type Writer = PcapngWriter<BufWriter<File>>;

/// The first packets of a file that is still to come.
struct Waiting {
    began: Timestamp,
    batches: Vec<Batch>,
    bytes: usize,
}

pub(in crate::cli) struct Recorder {
    source: Box<dyn Source>,
    folder: Folder,
    name: String,
    keep: Keep,
    file: Option<Writer>,
    waiting: VecDeque<Waiting>,
    most_waiting_bytes: usize,
    pub(in crate::cli) census: Census,
    /// Every file gets these snapshots: those of the flags, the broker's latest, and the trace's latest.
    given: Vec<Arc<[u8]>>,
    of_broker: Vec<Arc<[u8]>>,
    of_trace: Option<Arc<[u8]>>,
    /// The times of findings are sent here.
    pub(in crate::cli) findings: Sender<Timestamp>,
    found: Receiver<Timestamp>,
    failed_at: Option<Instant>,
    last_failure: String,
    unsaved_packets: u64,
    warn: Warn,
}

impl Recorder {
    pub(in crate::cli) fn new(
        source: Box<dyn Source>,
        path: &Path,
        keep: Keep,
        given: Vec<Arc<[u8]>>,
        limits: Limits,
        warn: Warn,
    ) -> io::Result<Recorder> {
        let (findings, found) = channel();
        Ok(Recorder {
            source,
            folder: Folder::open(path, keep)?,
            name: printable_path(path).into(),
            keep,
            file: None,
            waiting: VecDeque::new(),
            most_waiting_bytes: limits.spool_bytes(),
            census: Census::default(),
            given,
            of_broker: Vec::new(),
            of_trace: None,
            findings,
            found,
            failed_at: None,
            last_failure: String::new(),
            unsaved_packets: 0,
            warn,
        })
    }

    fn needs_new_file(&self, time: Timestamp) -> bool {
        let coming = self.waiting.back().map(|last| (last.bytes as u64, last.began.system_time()));
        let Some((bytes, began)) = coming.or(self.folder.newest().filter(|_| self.file.is_some())) else {
            return self.failed_at.is_none_or(|at| at.elapsed() >= RETRY);
        };
        self.keep.is_file_done(bytes, time.system_time().duration_since(began).unwrap_or_default())
    }

    fn record(&mut self, batch: &Batch) {
        for time in self.found.try_iter().map(Timestamp::system_time) {
            self.folder.spare(time - AROUND_FINDING, time + AROUND_FINDING);
        }
        let first = batch.packets.first().map(|packet| packet.time);
        if let Some(began) = first.filter(|&time| self.needs_new_file(time)) {
            self.census.ask(began);
            self.waiting.push_back(Waiting { began, batches: Vec::new(), bytes: 0 });
        }
        let Some(waiting) = self.waiting.back_mut() else { return self.write(batch) };
        if !batch.packets.is_empty() || batch.has_preface() {
            waiting.bytes += batch.bytes.len();
            waiting.batches.push(batch.clone());
        }
        while let Some(next) = self.waiting.front() {
            let answer = self.census.answer(next.began);
            if answer.is_none() && self.waiting.iter().map(|own| own.bytes).sum::<usize>() <= self.most_waiting_bytes {
                break;
            }
            self.of_trace = answer.or(self.of_trace.take());
            self.begin_file();
        }
    }

    fn begin_file(&mut self) {
        let Some(Waiting { began, batches, .. }) = self.waiting.pop_front() else { return };
        self.file = None;
        match self.folder.create(began) {
            Ok(file) => self.file = Some(file),
            Err(error) => self.fail(&error),
        }
        let snapshots = self.given.iter().chain(&self.of_broker).chain(&self.of_trace);
        let snapshots: Vec<_> = snapshots.cloned().collect();
        if let Some(Err(error)) = self.file.as_mut().map(|file| file.batch(&Batch { snapshots, ..Batch::default() })) {
            self.fail(&error);
        }
        for batch in &batches {
            self.write(batch);
        }
    }

    fn write(&mut self, batch: &Batch) {
        if !batch.snapshots.is_empty() {
            self.of_broker.clone_from(&batch.snapshots);
        }
        let append = |file: &mut Writer| {
            file.batch(batch)?;
            file.get_mut().flush()?;
            file.get_mut().stream_position()
        };
        let last = batch.packets.last().map(|packet| packet.time);
        match self.file.as_mut().map(append) {
            Some(Ok(bytes)) => {
                if self.failed_at.take().is_some() {
                    (self.warn)(format!("{} is being written again.", self.name));
                }
                self.folder.grow(bytes, last.map(Timestamp::system_time));
                // While nothing can be written, nothing is deleted either.
                if let Err(error) = self.folder.prune(Timestamp::now().system_time()) {
                    (self.warn)(format!("cannot delete an old file in {}: {error}", self.name));
                }
                return;
            }
            Some(Err(error)) => self.fail(&error),
            None => {}
        }
        self.unsaved_packets += batch.packets.len() as u64;
    }

    fn fail(&mut self, error: &io::Error) {
        if let Some(file) = self.file.take() {
            // What is still in the buffer must not be written after the cut.
            self.folder.mend(&file.into_inner().into_parts().0);
        }
        if self.failed_at.replace(Instant::now()).is_none() {
            (self.warn)(format!(
                "cannot write to {}: {error}. The earlier files are whole, and it is tried again.",
                self.name
            ));
        }
        self.last_failure = error.to_string();
    }
}

impl Source for Recorder {
    fn next_batch(&mut self) -> Option<Batch> {
        self.source.next_batch().inspect(|batch| self.record(batch))
    }

    fn backlog(&mut self) -> Option<Batch> {
        self.source.backlog().inspect(|batch| self.record(batch))
    }

    fn finish(mut self: Box<Self>) -> Health {
        // The trace will give no more answers, and the old file has what its last packets need.
        if self.file.is_none() {
            self.begin_file();
        }
        for batch in std::mem::take(&mut self.waiting).iter().flat_map(|waiting| &waiting.batches) {
            self.write(batch);
        }
        let mut health = Health::default();
        if self.unsaved_packets > 0 {
            let packets = counted(self.unsaved_packets, "packet");
            health.damaged_files.push(format!("{} lacks {packets}: {}.", self.name, self.last_failure));
            health.failures += 1;
        }
        health.absorb(self.source.finish());
        health
    }
}
