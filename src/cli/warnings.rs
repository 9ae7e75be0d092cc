//! Lines for standard error while a run goes on. They are written by a thread, so that no stage waits for them.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use crate::model::Warn;

/// This many warnings can wait while standard error is blocked. More are dropped.
const WAITING_WARNINGS: usize = 64;
const LONGEST_FLUSH: Duration = Duration::from_millis(500);

pub(super) struct Warnings {
    pub(super) warn: Warn,
    unwritten: Arc<AtomicUsize>,
    held: Held,
}

/// While `top` has the screen, the latest warnings are kept here.
#[derive(Clone, Default)]
pub(super) struct Held(Arc<Mutex<Option<Vec<String>>>>);

impl Held {
    fn lock(&self) -> MutexGuard<'_, Option<Vec<String>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn latest(&self) -> Option<String> {
        self.lock().as_ref()?.last().cloned()
    }
}

impl Warnings {
    pub(super) fn start(bar: ProgressBar) -> Warnings {
        let (sender, waiting) = sync_channel::<String>(WAITING_WARNINGS);
        let unwritten = Arc::<AtomicUsize>::default();
        let count = unwritten.clone();
        std::thread::spawn(move || {
            for line in waiting {
                if !bar.is_hidden() {
                    bar.finish_and_clear();
                }
                let _ = writeln!(io::stderr(), "amqp-pcap: {line}");
                count.fetch_sub(1, Ordering::Relaxed);
            }
        });
        let count = unwritten.clone();
        let held = Held::default();
        let holder = held.clone();
        let warn = Arc::new(move |line| {
            if let Some(lines) = &mut *holder.lock() {
                lines.drain(..lines.len().saturating_sub(WAITING_WARNINGS - 1));
                lines.push(line);
                return;
            }
            count.fetch_add(1, Ordering::Relaxed);
            if sender.try_send(line).is_err() {
                count.fetch_sub(1, Ordering::Relaxed);
            }
        });
        Warnings { warn, unwritten, held }
    }

    /// Keeps the warnings off standard error until the next flush.
    pub(super) fn hold(&self) -> Held {
        self.flush();
        *self.held.lock() = Some(Vec::new());
        self.held.clone()
    }

    /// Waits briefly for the last lines, which would else be lost when the process ends.
    pub(super) fn flush(&self) {
        let held = self.held.lock().take();
        for line in held.into_iter().flatten() {
            (self.warn)(line);
        }
        let began = Instant::now();
        while self.unwritten.load(Ordering::Relaxed) > 0 && began.elapsed() < LONGEST_FLUSH {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
