//! Reads a source on a thread of its own, so that a run can stop while a pipe is silent.

use std::io;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Instant;

use super::batch::{Batch, LIVE_INTERVAL, Source};
use crate::model::Health;

pub(crate) struct Detached {
    batches: Receiver<Batch>,
    health: Receiver<Health>,
    stopped_at: Option<Instant>,
}

impl Detached {
    pub(crate) fn start(mut source: Box<dyn Source>) -> io::Result<Detached> {
        let (batch_sender, batches) = sync_channel(0);
        let (health_sender, health) = sync_channel(1);
        std::thread::Builder::new().name("pipe".into()).spawn(move || {
            while let Some(batch) = source.next_batch()
                && batch_sender.send(batch).is_ok()
            {}
            // This is sent before the batches end, so whoever has seen their end finds it.
            let _ = health_sender.send(source.finish());
            drop(batch_sender);
        })?;
        Ok(Detached { batches, health, stopped_at: None })
    }
}

impl Source for Detached {
    fn next_batch(&mut self) -> Option<Batch> {
        match self.batches.recv_timeout(LIVE_INTERVAL) {
            Ok(batch) => Some(batch),
            Err(RecvTimeoutError::Timeout) => Some(Batch::default()),
            Err(RecvTimeoutError::Disconnected) => None,
        }
    }

    /// Ctrl-C also reaches the writer of the pipe, which then has last packets to give.
    fn backlog(&mut self) -> Option<Batch> {
        let left = (4 * LIVE_INTERVAL).checked_sub(self.stopped_at.get_or_insert_with(Instant::now).elapsed())?;
        self.batches.recv_timeout(left).ok()
    }

    fn finish(self: Box<Self>) -> Health {
        drop(self.batches);
        self.health.recv_timeout(4 * LIVE_INTERVAL).unwrap_or_default()
    }
}
