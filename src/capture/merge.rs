//! Several files as one stream, by time. A file is open only while its packets are due, so any
//! number of rotated files can be given, in any order.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::batch::{BATCH_BYTES, Batch, Packet};
use super::file::{FileReader, Input, OpenError};
use crate::model::{Health, Nanos, Timestamp};

pub(crate) struct Files {
    /// These files are not due yet. The one that starts latest comes first.
    waiting: Vec<WaitingFile>,
    /// These files are being read. They are in the order in which they began, which settles ties.
    open: Vec<FileCursor>,
    batch_bytes: usize,
    progress: Arc<AtomicU64>,
    health: Health,
}

struct WaitingFile {
    start: Timestamp,
    name: String,
    reader: Deferred,
}

enum Deferred {
    Closed { input: Input, file: u32, skew: Nanos },
    Open(Box<FileCursor>),
}

struct FileCursor {
    reader: FileReader,
    batch: Batch,
    next: usize,
}

impl FileCursor {
    fn new(reader: FileReader) -> FileCursor {
        FileCursor { reader, batch: Batch::default(), next: 0 }
    }

    /// Gives the time of the next packet, and reads on if need be.
    fn due(&mut self) -> Option<Timestamp> {
        while self.next == self.batch.packets.len() {
            let mut batch = self.reader.next_batch()?;
            batch.take_preface(&mut self.batch);
            self.batch = batch;
            self.next = 0;
        }
        Some(self.batch.packets[self.next].corrected_time())
    }
}

impl Files {
    /// Each input comes with the amount by which its clock is ahead. Among several, one that is no
    /// capture is reported and left out.
    pub(crate) fn open(inputs: Vec<(Input, Nanos)>, batch_bytes: usize) -> Result<Files, OpenError> {
        let mut files = Files {
            waiting: Vec::new(),
            open: Vec::new(),
            batch_bytes,
            progress: Arc::default(),
            health: Health::default(),
        };
        let mut unusable = Vec::new();
        for (file, (input, skew)) in (0..).zip(inputs) {
            match files.peek(input, file, skew) {
                Ok(waiting) => files.waiting.push(waiting),
                Err(error @ OpenError::Unreadable { .. }) => return Err(error),
                Err(error) => unusable.push(error),
            }
        }
        if files.waiting.is_empty() && !unusable.is_empty() {
            return Err(unusable.swap_remove(0));
        }
        files.health.damaged_files.extend(unusable.iter().map(|error| format!("{error}. It was left out.")));
        // By length first, so that tcpdump's dump2 comes before dump10.
        files.waiting.sort_by(|a, b| (b.start, b.name.len(), &b.name).cmp(&(a.start, a.name.len(), &a.name)));
        Ok(files)
    }

    fn peek(&self, input: Input, file: u32, skew: Nanos) -> Result<WaitingFile, OpenError> {
        let name = input.name();
        let Some((path, _)) = input.regular_file() else {
            let mut cursor = self.cursor(input, file, skew)?;
            let start = cursor.due().unwrap_or_default();
            return Ok(WaitingFile { start, name, reader: Deferred::Open(Box::new(cursor)) });
        };
        let mut reader = FileReader::open(Input::Path(path), file, Arc::default())?;
        reader.skew = skew;
        reader.batch_bytes = 4096;
        let start = FileCursor::new(reader).due().unwrap_or_default();
        Ok(WaitingFile { start, name, reader: Deferred::Closed { input, file, skew } })
    }

    fn cursor(&self, input: Input, file: u32, skew: Nanos) -> Result<FileCursor, OpenError> {
        let mut reader = FileReader::open(input, file, self.progress.clone())?;
        reader.skew = skew;
        reader.batch_bytes = self.batch_bytes;
        Ok(FileCursor::new(reader))
    }

    /// Gives the counter of the bytes read so far.
    pub(crate) fn progress(&self) -> Arc<AtomicU64> {
        self.progress.clone()
    }

    fn merge(&mut self) -> Option<Batch> {
        let mut merged = Batch::default();
        while let Some(earliest) = self.earliest() {
            let alone = self.open.len() == 1;
            let next_start = self.waiting.last().map(|waiting| waiting.start);
            let cursor = &mut self.open[earliest];
            let all_due = || {
                let mut times = cursor.batch.packets.iter().map(Packet::corrected_time);
                next_start.is_none_or(|start| times.all(|time| time <= start))
            };
            if alone && cursor.next == 0 && all_due() {
                return Some(if merged.packets.is_empty() { std::mem::take(&mut cursor.batch) } else { merged });
            }
            if cursor.batch.has_preface() {
                if !merged.packets.is_empty() {
                    break;
                }
                merged.take_preface(&mut cursor.batch);
            }
            let packet = &cursor.batch.packets[cursor.next];
            merged.bytes.reserve(BATCH_BYTES.saturating_sub(merged.bytes.len()));
            merged.push(packet.clone(), &cursor.batch.bytes[packet.range.clone()]);
            cursor.next += 1;
            if merged.bytes.len() + 64 * merged.packets.len() >= self.batch_bytes {
                break;
            }
        }
        (!merged.packets.is_empty()).then_some(merged)
    }

    /// Finds the open file whose packet is next, after closing those that ended and opening those that are due.
    fn earliest(&mut self) -> Option<usize> {
        loop {
            let mut earliest: Option<(Timestamp, usize)> = None;
            let mut index = 0;
            while let Some(cursor) = self.open.get_mut(index) {
                if let Some(due) = cursor.due() {
                    earliest = Some(earliest.map_or((due, index), |best| best.min((due, index))));
                    index += 1;
                } else {
                    self.health.absorb(self.open.remove(index).reader.health());
                }
            }
            let is_due = |waiting: &mut WaitingFile| earliest.is_none_or(|(due, _)| waiting.start < due);
            match self.waiting.pop_if(is_due).map(|waiting| waiting.reader) {
                None => return earliest.map(|(_, index)| index),
                Some(Deferred::Open(cursor)) => self.open.push(*cursor),
                Some(Deferred::Closed { input, file, skew }) => match self.cursor(input, file, skew) {
                    Ok(cursor) => self.open.push(cursor),
                    Err(error) => self.health.damaged_files.push(format!("{error}. It was left out.")),
                },
            }
        }
    }
}

impl super::Source for Files {
    fn next_batch(&mut self) -> Option<Batch> {
        self.merge()
    }

    fn recycle(&mut self, bytes: Vec<u8>) {
        if let [only] = &mut self.open[..] {
            only.reader.spare = bytes;
        }
    }

    fn finish(self: Box<Self>) -> Health {
        self.health
    }
}
