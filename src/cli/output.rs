//! The sink of a run, and what its failure means for the rest of the run.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::signals::Watchdog;
use super::sink::{Shortfall, Sink};
use crate::export::Part;
use crate::model::Warn;

/// What goes on after a write has failed.
pub(super) enum Afterwards {
    Nothing,
    /// The reader of a pipe may leave early, and the page still covers the whole input.
    Page,
    /// The capture stops, and its other files are finished.
    Finish,
    /// The proxy relays on. After a closed pipe, it ends when this count of its clients is 0.
    Relay(Arc<AtomicUsize>),
}

/// How the output has ended.
pub(super) enum Ending {
    Written(Option<Shortfall>),
    PipeClosed,
    /// The error is `None` if the user was told when it happened.
    Failed(Option<io::Error>),
}

pub(super) struct Output {
    sink: Result<Box<dyn Sink>, io::Error>,
    afterwards: Afterwards,
    watchdog: Watchdog,
    stop: Arc<AtomicBool>,
    warn: Warn,
}

fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

impl Output {
    pub(super) fn new(
        sink: Box<dyn Sink>,
        afterwards: Afterwards,
        watchdog: Watchdog,
        stop: Arc<AtomicBool>,
        warn: Warn,
    ) -> Output {
        Output { sink: Ok(sink), afterwards, watchdog, stop, warn }
    }

    /// An error ends the run at once.
    pub(super) fn write(&mut self, part: &Part) -> io::Result<()> {
        let Ok(sink) = &mut self.sink else { return Ok(()) };
        let Err(error) = self.watchdog.watch(|| sink.write(part)) else { return Ok(()) };
        match &self.afterwards {
            Afterwards::Page if is_closed_pipe(&error) => {}
            Afterwards::Nothing | Afterwards::Page => return Err(error),
            Afterwards::Finish => self.stop.store(true, Ordering::Relaxed),
            Afterwards::Relay(_) if is_closed_pipe(&error) => {
                (self.warn)("the output was closed; relaying until the last client has left".into());
            }
            Afterwards::Relay(_) => (self.warn)(format!("{error}; relaying goes on without it")),
        }
        self.sink = Err(error);
        Ok(())
    }

    pub(super) fn stop_if_unneeded(&self) {
        if let (Err(error), Afterwards::Relay(clients)) = (&self.sink, &self.afterwards)
            && is_closed_pipe(error)
            && clients.load(Ordering::Relaxed) == 0
        {
            self.stop.store(true, Ordering::Relaxed);
        }
    }

    pub(super) fn finish(self) -> Ending {
        let was_told = self.sink.is_err() && matches!(self.afterwards, Afterwards::Relay(_));
        match self.sink.and_then(|sink| self.watchdog.watch(|| sink.finish())) {
            Ok(shortfall) => Ending::Written(shortfall),
            Err(error) if is_closed_pipe(&error) => Ending::PipeClosed,
            Err(_) if was_told => Ending::Failed(None),
            Err(error) => Ending::Failed(Some(error)),
        }
    }
}
