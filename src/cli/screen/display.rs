//! The thread that owns the terminal while `top` runs.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyEventKind};

use super::drawing;
use super::state::{Next, State};
use crate::cli::warnings::Held;
use crate::report::Reports;

const REFRESH: Duration = Duration::from_secs(1);
/// A signal or the end of the run is noticed within this time.
const POLL: Duration = Duration::from_millis(100);

pub(in crate::cli) struct Display {
    is_closing: Arc<AtomicBool>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

/// What the screen shows, and what ends it.
pub(in crate::cli) struct Shown {
    pub(in crate::cli) source: String,
    pub(in crate::cli) reports: Arc<Mutex<Reports>>,
    pub(in crate::cli) warnings: Held,
    pub(in crate::cli) is_signalled: Arc<AtomicBool>,
    /// It is set when the user leaves.
    pub(in crate::cli) stop: Arc<AtomicBool>,
}

/// Reads the keys on a thread that nobody waits for, as crossterm never returns from a terminal that has gone.
fn events() -> io::Result<Receiver<Event>> {
    let (sender, events) = sync_channel(0);
    let read = move || {
        while let Ok(event) = event::read()
            && sender.send(event).is_ok()
        {}
    };
    std::thread::Builder::new().name("keys".into()).spawn(read)?;
    Ok(events)
}

impl Shown {
    fn show(&self, terminal: &mut DefaultTerminal, is_closing: &AtomicBool) -> io::Result<()> {
        let reports = || self.reports.lock().unwrap_or_else(PoisonError::into_inner);
        let events = events()?;
        let mut state = State::new();
        let mut next = Some(Next::Fetch);
        // The first rows come sooner than the later ones.
        let mut due = Instant::now() + 3 * POLL;
        while !is_closing.load(Ordering::Relaxed) && !self.is_signalled.load(Ordering::Relaxed) {
            match next {
                Some(Next::Quit) => break,
                Some(Next::Fetch) => {
                    state.bars = drawing::bars(terminal.size()?.width);
                    state.fetch(&mut reports());
                }
                Some(Next::Open) => state.open(&mut reports()),
                Some(Next::Draw) | None => {}
            }
            if next.is_some() {
                terminal
                    .draw(|frame| drawing::draw(frame, &mut state, &self.source, self.warnings.latest().as_deref()))?;
            }
            next = match events.recv_timeout(POLL) {
                Ok(Event::Key(key)) if key.kind != KeyEventKind::Release => Some(state.press(key)),
                Ok(Event::Resize(..)) if !state.is_paused => Some(Next::Fetch),
                Ok(_) => Some(Next::Draw),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => Some(Next::Quit),
            };
            if matches!(next, None | Some(Next::Draw)) && !state.is_paused && Instant::now() >= due {
                due = Instant::now() + REFRESH;
                next = Some(Next::Fetch);
            }
        }
        Ok(())
    }
}

impl Display {
    pub(in crate::cli) fn start(shown: Shown) -> io::Result<Display> {
        let is_closing = Arc::<AtomicBool>::default();
        let closing = is_closing.clone();
        let run = move || {
            // This also sets a hook that restores the terminal on a panic.
            let outcome = ratatui::try_init().and_then(|mut terminal| {
                let outcome = shown.show(&mut terminal, &closing);
                // Dropping it prints, and so panics, if the cursor cannot be shown on a terminal that has gone.
                if terminal.show_cursor().is_err() {
                    std::mem::forget(terminal);
                }
                outcome
            });
            let restored = ratatui::try_restore();
            shown.stop.store(true, Ordering::Relaxed);
            // After a hangup there is no terminal left.
            if shown.is_signalled.load(Ordering::Relaxed) { Ok(()) } else { outcome.and(restored) }
        };
        Ok(Display { is_closing, thread: Some(std::thread::Builder::new().name("top".into()).spawn(run)?) })
    }

    /// Waits until the user leaves.
    pub(in crate::cli) fn wait(&mut self) -> io::Result<()> {
        self.thread.take().and_then(|thread| thread.join().ok()).unwrap_or(Ok(()))
    }

    pub(in crate::cli) fn close(&mut self) -> io::Result<()> {
        self.is_closing.store(true, Ordering::Relaxed);
        self.wait()
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        // The run is ending with an error of its own.
        let _ = self.close();
    }
}
