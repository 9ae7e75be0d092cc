//! The frames that a RECEIPT or an ERROR may answer.

use std::collections::{BTreeMap, VecDeque};

use super::transactions::Transaction;
use crate::model::rabbitmq::{between, exchange_label, named};
use crate::model::{Message, Name, Outcome};
use crate::outcome::{Ending, REFUSAL_TIME, Receipt, Recorder};
use crate::protocol::session::ConnectionState;
use crate::protocol::stomp::decoded::Key;

/// So many requests of other kinds than SEND may wait, and so many SENDs of each kind are looked at for an ERROR.
const MOST_REQUESTS: usize = 1024;

pub(super) enum Request {
    Send(Receipt),
    Commit(Transaction),
    Subscribe(Key),
}

#[derive(Default)]
pub(super) struct Requests {
    /// Each is found by the name of its receipt and its number, as names may repeat.
    waiting: BTreeMap<(Key, u64), Request>,
    last: u64,
    others: usize,
    /// The answers to those up to this number may lie in a gap.
    doubted: u64,
    /// These recent SENDs ask for no receipt, but may still be refused.
    unanswerable: VecDeque<(u64, Receipt)>,
}

/// Says whether RabbitMQ's words are about the exchange or the topic of this message.
fn is_about(words: &[u8], message: &Message) -> bool {
    let exchange = message.exchange().map(exchange_label);
    let topic = between(words, b"topic '", b"' in exchange");
    exchange.is_some()
        && named(words, "exchange") == exchange
        && topic.is_none_or(|key| Some(key) == message.routing_key())
}

impl Requests {
    pub(super) fn add(&mut self, receipt: Key, request: Request, recorder: &mut Recorder<'_>) {
        let is_send = matches!(request, Request::Send(_));
        let is_full = if is_send { recorder.is_crowded(self.waiting.len()) } else { self.others == MOST_REQUESTS };
        match request {
            Request::Send(receipt) if is_full => recorder.forget(receipt),
            request if is_full => request.end(&Ending::unanswered(Outcome::Unknown), recorder),
            request => {
                self.last += 1;
                self.others += usize::from(!is_send);
                self.waiting.insert((receipt, self.last), request);
            }
        }
    }

    pub(super) fn add_unanswerable(&mut self, message: Box<Message>, recorder: &mut Recorder<'_>) {
        let now = recorder.moment();
        while let Some((_, oldest)) = self.unanswerable.front()
            && (now - oldest.at > REFUSAL_TIME || recorder.is_crowded(self.unanswerable.len()))
            && let Some((_, oldest)) = self.unanswerable.pop_front()
        {
            recorder.forget(oldest);
        }
        self.last += 1;
        self.unanswerable.push_back((self.last, recorder.unanswerable(message)));
    }

    pub(super) fn take(&mut self, receipt: Key) -> Option<Request> {
        let (&key, _) = self.waiting.range((receipt, 0)..=(receipt, u64::MAX)).next()?;
        self.waiting.remove(&key).inspect(|request| self.others -= usize::from(!matches!(request, Request::Send(_))))
    }

    /// Ends the request that an ERROR is about: the one whose receipt it names, or the first SEND that its words fit.
    pub(super) fn blame(&mut self, receipt: Option<Key>, words: &Name, recorder: &mut Recorder<'_>) {
        let request = receipt.and_then(|receipt| self.take(receipt)).or_else(|| self.take_blamed(words, recorder));
        let outcome = if matches!(request, Some(Request::Send(_))) { Outcome::ChannelError } else { Outcome::Unknown };
        if let Some(request) = request {
            request
                .end(&Ending { reason: Some(words.clone()), ..Ending::answered(outcome, recorder.moment()) }, recorder);
        }
    }

    fn take_blamed(&mut self, words: &[u8], recorder: &mut Recorder<'_>) -> Option<Request> {
        let mut fits = |receipt: &Receipt| recorder.peek(receipt).is_some_and(|message| is_about(words, message));
        let waiting = self.waiting.iter().take(MOST_REQUESTS);
        let waiting = waiting.filter(|(_, request)| matches!(request, Request::Send(receipt) if fits(receipt)));
        let waiting = waiting.map(|(&key, _)| key).min_by_key(|&(_, number)| number);
        let first_recent = self.unanswerable.len().saturating_sub(MOST_REQUESTS);
        let place = (first_recent..self.unanswerable.len()).find(|&place| fits(&self.unanswerable[place].1));
        match (waiting, place) {
            (Some(key), _) if place.is_none_or(|place| key.1 < self.unanswerable[place].0) => self.waiting.remove(&key),
            _ => self.unanswerable.remove(place?).map(|(_, receipt)| Request::Send(receipt)),
        }
    }

    pub(super) fn doubt_all(&mut self) {
        self.doubted = self.last;
    }

    pub(super) fn abandon(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        for ((_, number), request) in std::mem::take(&mut self.waiting) {
            let is_sure = number > self.doubted && state.unheard.is_none() && matches!(request, Request::Send(_));
            request.end(&Ending::unanswered(if is_sure { Outcome::Sent } else { Outcome::Unknown }), recorder);
        }
        for (_, receipt) in self.unanswerable.drain(..) {
            recorder.settle(receipt, Ending::unanswered(Outcome::Sent));
        }
    }
}

impl Request {
    pub(super) fn end(self, ending: &Ending, recorder: &mut Recorder<'_>) {
        match self {
            Request::Send(receipt) => recorder.settle(receipt, ending.clone()),
            Request::Commit(transaction) => transaction.conclude(ending, recorder),
            Request::Subscribe(_) => {}
        }
    }
}
