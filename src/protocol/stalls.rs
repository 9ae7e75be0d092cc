//! Notices when a peer of an open connection stops doing its part, and when it goes on.

use crate::model::{Action, Fields, Moment, Nanos, Peer, SECOND, Stall, StallCause, Stamp};
use crate::outcome::Recorder;

/// Flow control closes a window for milliseconds, and a pause of the garbage collector for a few seconds.
pub(super) const WINDOW_PATIENCE: Nanos = 10 * SECOND;

#[derive(Default)]
pub(super) struct Stalls {
    /// These have their record, and have not ended.
    open: Vec<Stall>,
    /// The window of each peer has been closed since this packet. The client is first.
    windows: [Option<Stamp>; 2],
    /// A check of the windows is due already.
    has_alarm: bool,
}

pub(super) fn report(action: fn(Stall) -> Action, stall: Stall, recorder: &mut Recorder<'_>) {
    let fields = Fields::default()
        .with("peer", stall.peer.name())
        .with("cause", stall.cause.name())
        .with("since_packet", stall.since.packet)
        .with("stalled_us", recorder.micros_since(stall.since.moment));
    recorder.command(action(stall), None, fields);
}

impl Stalls {
    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn begin(&mut self, stall: Stall, recorder: &mut Recorder<'_>) {
        if !self.open.iter().any(|own| (own.peer, own.cause) == (stall.peer, stall.cause)) {
            self.open.push(stall);
            report(Action::Stalled, stall, recorder);
        }
    }

    pub(super) fn end(&mut self, peer: Peer, cause: StallCause, recorder: &mut Recorder<'_>) {
        if let Some(place) = self.open.iter().position(|own| (own.peer, own.cause) == (peer, cause)) {
            report(Action::Resumed, self.open.remove(place), recorder);
        }
    }

    /// Notes that a window has closed or opened. Gives the moment at which to check it, unless a check is due already.
    pub(super) fn window(&mut self, peer: Peer, is_closed: bool, recorder: &mut Recorder<'_>) -> Option<Moment> {
        self.windows[peer as usize] = is_closed.then_some(recorder.journal.stamp);
        if !is_closed {
            self.end(peer, StallCause::NotReading, recorder);
        }
        (is_closed && !std::mem::replace(&mut self.has_alarm, true)).then(|| recorder.moment() + WINDOW_PATIENCE)
    }

    /// Reports the windows that have been closed for long. Gives the moment at which to check again.
    pub(super) fn check_windows(&mut self, recorder: &mut Recorder<'_>) -> Option<Moment> {
        let mut next = None;
        for peer in [Peer::Client, Peer::Broker] {
            let Some(since) = self.windows[peer as usize] else { continue };
            let due = since.moment + WINDOW_PATIENCE;
            if due <= recorder.journal.now {
                self.begin(Stall { peer, cause: StallCause::NotReading, since }, recorder);
            } else {
                next = Some(next.map_or(due, |other: Moment| other.min(due)));
            }
        }
        self.has_alarm = next.is_some();
        next
    }

    /// Says whether the broker could be heard if it spoke.
    pub(super) fn is_path_clear(&self) -> bool {
        self.open.is_empty() && self.windows[Peer::Client as usize].is_none()
    }
}
