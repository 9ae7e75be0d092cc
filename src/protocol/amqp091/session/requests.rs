//! Pairs a channel's requests with their answers. The two make one record.

use std::collections::VecDeque;

use crate::model::Command;
use crate::outcome::Recorder;
use crate::protocol::amqp091::wire::spec::Method;

/// Clients wait for each answer; the few that do not stay well below this.
const MOST_OPEN: usize = 256;

/// A request that awaits its answer.
pub(super) struct OpenRequest {
    pub(super) method: Method,
    pub(super) command: Command,
    /// The request is a get whose message will need no ack.
    pub(super) no_ack: bool,
    /// The channel had sent this many publishes by then.
    pub(super) published: u64,
}

#[derive(Default)]
pub(super) struct Requests(VecDeque<OpenRequest>);

impl Requests {
    pub(super) fn weight(&self) -> usize {
        self.0.iter().map(|open| size_of::<OpenRequest>() + open.command.fields.weight()).sum()
    }

    pub(super) fn ask(&mut self, request: OpenRequest, recorder: &mut Recorder<'_>) {
        if self.0.len() == MOST_OPEN {
            self.give_up_oldest(1, recorder);
        }
        self.0.push_back(request);
    }

    /// Takes the request that is answered. Answers come in order, so the requests before it will get none.
    pub(super) fn answer(&mut self, request: Method, recorder: &mut Recorder<'_>) -> Option<OpenRequest> {
        let place = self.0.iter().position(|open| open.method == request)?;
        self.give_up_oldest(place, recorder);
        self.0.pop_front()
    }

    /// Takes the request that the broker closes the channel over.
    pub(super) fn take_refused(&mut self, method: Method) -> Option<OpenRequest> {
        if self.0.front()?.method == method { self.0.pop_front() } else { None }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &OpenRequest> {
        self.0.iter()
    }

    pub(super) fn give_up(&mut self, recorder: &mut Recorder<'_>) {
        self.give_up_oldest(self.0.len(), recorder);
    }

    fn give_up_oldest(&mut self, count: usize, recorder: &mut Recorder<'_>) {
        // A get that has no answer is not known to have been empty.
        for mut open in self.0.drain(..count).filter(|open| open.method != Method::BasicGet) {
            open.command.mark_unanswered();
            open.command.fields.set("waited_us", recorder.micros_since(open.command.asked));
            recorder.report(open.command);
        }
    }
}
