//! A channel's consumers, and the deliveries that it has not settled.

use memchr::memmem;

use super::publishes::Mode;
use crate::model::{Action, Command, HashMap, Hint, Message, Moment, Name, Outcome, Peer, Seen};
use crate::outcome::{Ending, Ledger, REFUSAL_TIME, Receipt, Recorder};
use crate::protocol::amqp091::decoded::CloseReason;
use crate::protocol::amqp091::wire::method::{Decision, Settlement};
use crate::protocol::session::ConnectionState;
use crate::topology::ListedConsumer;

/// A channel remembers this many consumers. Any more are leftovers whose cancellation was not captured.
const MOST_CONSUMERS: usize = 1 << 16;

/// This includes its tag and the name of its queue.
const CONSUMER_BYTES: usize = 192;

const MOST_HELD_SETTLEMENTS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Deliveries {
    consumers: HashMap<Name, Consumer>,
    unsettled: Ledger<Delivery>,
    last_tag: u64,
    /// Deliveries up to this tag may have been settled in a gap.
    doubted: u64,
    /// Since this moment the channel has had no delivery, and has done nothing that could set one off.
    quiet_since: Option<Moment>,
    /// These settlements take effect at the next commit.
    uncommitted: Vec<TxSettlement>,
    /// These settlements belong to the transaction that is ending.
    committing: Vec<TxSettlement>,
    /// From this tag on, a delivery that is not in the ledger is not outstanding.
    accounted_from: Option<u64>,
    unknown_tag: UnknownTag,
}

/// Whether the client has settled a tag that is not outstanding. RabbitMQ then closes the channel, and ignores that
/// settlement and all after it.
#[derive(Default)]
enum UnknownTag {
    #[default]
    NotSeen,
    /// That settlement and the later ones wait here with their times, until it shows what the broker does.
    Held(Vec<(Settlement, Moment)>),
    /// The broker has let it pass, so settlements apply as usual.
    Tolerated,
}

struct Consumer {
    queue: Option<Name>,
    auto_ack: Option<bool>,
    asked: Moment,
}

struct Delivery {
    receipt: Receipt,
    /// The consumer's tag is kept here if it is unknown whether that consumer acks at all. An ack would show it.
    unsure_of: Option<Name>,
}

/// A settlement that waits for the end of its transaction.
struct TxSettlement {
    tag: u64,
    delivery: Delivery,
    ending: Ending,
}

impl Deliveries {
    pub(super) fn weight(&self) -> usize {
        let held = if let UnknownTag::Held(held) = &self.unknown_tag { size_of_val(&held[..]) } else { 0 };
        self.consumers.len() * CONSUMER_BYTES + held
    }

    pub(super) fn list(&mut self, listed: ListedConsumer) {
        self.consumers.insert(
            listed.tag,
            Consumer { queue: Some(listed.queue), auto_ack: listed.auto_ack, asked: Moment::EARLIEST },
        );
    }

    pub(super) fn consume(&mut self, command: &Command, now: Moment) {
        let Action::Consume(consume) = &command.action else { return };
        let Some(tag) = consume.tag.clone().filter(|tag| !tag.is_empty()) else { return };
        let auto_ack = (command.seen != Seen::AnswerOnly).then_some(consume.auto_ack);
        let asked = if auto_ack.is_some() { command.asked } else { Moment::EARLIEST };
        self.remember(tag, Consumer { queue: command.names.queue.clone(), auto_ack, asked });
        self.stir(now);
    }

    fn remember(&mut self, tag: Name, consumer: Consumer) {
        if self.consumers.len() == MOST_CONSUMERS {
            self.consumers.clear();
        }
        self.consumers.insert(tag, consumer);
    }

    pub(super) fn queue_of(&self, delivery: &Message) -> Option<Name> {
        self.consumers.get(delivery.consumer_tag()?)?.queue.clone()
    }

    /// Forgets a consumer, and returns its queue.
    pub(super) fn cancel(&mut self, tag: &[u8]) -> Option<Name> {
        self.consumers.remove(tag)?.queue
    }

    pub(super) fn deliver(&mut self, mut message: Box<Message>, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        if let Some(tag) = message.consumer_tag().filter(|tag| !self.consumers.contains_key(*tag))
            && let Some(listed) =
                recorder.journal.roster.consumer(recorder.client, message.channel, tag, recorder.journal.stamp.time)
        {
            self.list(listed);
        }
        let consumer = message.consumer_tag().and_then(|tag| self.consumers.get(tag));
        let auto_ack = consumer.and_then(|consumer| consumer.auto_ack);
        message.queue = consumer.and_then(|consumer| consumer.queue.clone());
        message.asked = consumer.map_or(Moment::EARLIEST, |consumer| consumer.asked);
        message.quiet_since = self.quiet_since.filter(|_| state.unheard.is_none()).unwrap_or(Moment::NEVER);
        self.get(message, auto_ack, state, recorder);
    }

    pub(super) fn get(
        &mut self,
        message: Box<Message>,
        auto_ack: Option<bool>,
        state: &ConnectionState,
        recorder: &mut Recorder<'_>,
    ) {
        self.stir(recorder.moment());
        let Some(tag) = message.delivery_tag else {
            self.accounted_from = None;
            recorder.finished(message, Outcome::Unknown);
            return;
        };
        if tag <= self.last_tag {
            // The channel was closed and opened again, unseen.
            self.doubted = u64::MAX;
            self.abandon(state, recorder);
            self.doubted = 0;
            self.accounted_from = None;
            self.unknown_tag = UnknownTag::NotSeen;
        }
        self.last_tag = tag;
        self.accounted_from.get_or_insert(tag);
        if auto_ack == Some(true) {
            recorder.finished(message, Outcome::AutoAcked);
            return;
        }
        if state.unheard == Some(Peer::Client) {
            self.doubted = tag;
        }
        let unsure_of = auto_ack.is_none().then(|| message.consumer_tag().unwrap_or_default().into());
        let provisional =
            if auto_ack.is_none() || state.unheard.is_some() { Outcome::Unknown } else { Outcome::Pending };
        self.unsettled.insert(tag, Delivery { receipt: recorder.unfinished(message, provisional), unsure_of });
        if recorder.is_crowded(self.unsettled.len())
            && let Some((tag, oldest)) = self.unsettled.take_first(u64::MAX)
        {
            self.accounted_from = self.accounted_from.max(Some(tag.saturating_add(1)));
            recorder.forget(oldest.receipt);
        }
    }

    /// Notes something that may set a delivery off.
    pub(super) fn stir(&mut self, now: Moment) {
        self.quiet_since = Some(now);
    }

    pub(super) fn settle(&mut self, settlement: Settlement, mode: Mode, recorder: &mut Recorder<'_>) {
        self.stir(recorder.moment());
        self.apply_held_if_due(recorder);
        let Settlement { tag, .. } = settlement;
        let is_accounted =
            mode != Mode::Transactions && tag > 0 && self.accounted_from.is_some_and(|first| first <= tag);
        match &mut self.unknown_tag {
            UnknownTag::Held(held) => held.push((settlement, recorder.moment())),
            UnknownTag::NotSeen if is_accounted && !self.unsettled.contains(tag) => {
                self.unknown_tag = UnknownTag::Held(vec![(settlement, recorder.moment())])
            }
            _ => self.apply(settlement, recorder.moment(), mode, recorder),
        }
    }

    /// Applies the held settlements once the broker has had its time to close the channel.
    fn apply_held_if_due(&mut self, recorder: &mut Recorder<'_>) {
        let UnknownTag::Held(held) = &mut self.unknown_tag else { return };
        debug_assert!(!held.is_empty(), "the settlement of the unknown tag is held first");
        if recorder.moment() - held[0].1 > REFUSAL_TIME || held.len() == MOST_HELD_SETTLEMENTS {
            let held = std::mem::take(held);
            self.unknown_tag = UnknownTag::Tolerated;
            for (settlement, at) in held {
                self.apply(settlement, at, Mode::Plain, recorder);
            }
        }
    }

    /// Drops the held settlements if the broker closes over an unknown tag, as they then did nothing.
    pub(super) fn heed_close(&mut self, close: &CloseReason) {
        if close.text.as_ref().is_some_and(|text| memmem::find(text, b"unknown delivery tag").is_some()) {
            self.unknown_tag = UnknownTag::NotSeen;
        }
    }

    fn apply(&mut self, settlement: Settlement, at: Moment, mode: Mode, recorder: &mut Recorder<'_>) {
        let outcome = match settlement.decision {
            Decision::Ack => Outcome::Acked,
            Decision::Requeue => Outcome::Requeued,
            Decision::Discard => Outcome::Rejected,
        };
        let named = self.unsettled.take(settlement.tag);
        if outcome != Outcome::Acked && recorder.client.joined_late && (named.is_none() || settlement.multiple) {
            recorder.hint(Hint::OldDeliveryGivenUp);
        }
        if let Some(tag) = named.as_ref().and_then(|named| named.unsure_of.clone()).filter(|tag| !tag.is_empty()) {
            let queue = self.consumers.remove(&tag).and_then(|consumer| consumer.queue);
            self.remember(tag, Consumer { queue, auto_ack: Some(false), asked: Moment::EARLIEST });
        }
        if settlement.multiple {
            let limit = if settlement.tag == 0 { u64::MAX } else { settlement.tag };
            while let Some((tag, delivery)) = self.unsettled.take_first(limit) {
                let outcome = if self.is_surely_open(tag, &delivery) { outcome } else { Outcome::Unknown };
                self.answer(tag, delivery, (outcome, at), mode, recorder);
            }
        }
        if let Some(delivery) = named {
            self.answer(settlement.tag, delivery, (outcome, at), mode, recorder);
        }
    }

    fn is_surely_open(&self, tag: u64, delivery: &Delivery) -> bool {
        let acks = |tag: &Name| self.consumers.get(tag).is_some_and(|consumer| consumer.auto_ack == Some(false));
        tag > self.doubted
            && !matches!(self.unknown_tag, UnknownTag::Held(_))
            && delivery.unsure_of.as_ref().is_none_or(acks)
    }

    fn answer(
        &mut self,
        tag: u64,
        delivery: Delivery,
        (outcome, at): (Outcome, Moment),
        mode: Mode,
        recorder: &mut Recorder<'_>,
    ) {
        let ending = Ending { at: outcome.known().map(|_| at), ..Ending::unanswered(outcome) };
        if mode == Mode::Transactions && !recorder.is_crowded(self.uncommitted.len()) {
            self.uncommitted.push(TxSettlement { tag, delivery, ending });
        } else if mode == Mode::Transactions {
            recorder.forget(delivery.receipt);
        } else {
            recorder.settle(delivery.receipt, ending);
        }
    }

    pub(super) fn recover(&mut self, recorder: &mut Recorder<'_>) {
        self.settle(Settlement { tag: 0, multiple: true, decision: Decision::Requeue }, Mode::Plain, recorder);
    }

    /// Notes that the client asks to end the transaction. What it settles from here on belongs to the next one.
    pub(super) fn close_transaction(&mut self, recorder: &mut Recorder<'_>) {
        self.finish_transaction(Outcome::Unknown, recorder);
        self.committing = std::mem::take(&mut self.uncommitted);
    }

    /// Ends the transaction, and returns the number of its settlements. A rollback requeues nothing: the deliveries are
    /// unsettled again.
    pub(super) fn finish_transaction(&mut self, outcome: Outcome, recorder: &mut Recorder<'_>) -> u64 {
        let count = self.committing.len() as u64;
        for TxSettlement { tag, delivery, ending } in self.committing.drain(..) {
            match outcome {
                Outcome::Committed if tag > self.doubted => recorder.settle(delivery.receipt, ending),
                Outcome::RolledBack => {
                    if let Some(replaced) = self.unsettled.insert(tag, delivery) {
                        recorder.forget(replaced.receipt);
                    }
                }
                _ => recorder.settle(delivery.receipt, Ending::unanswered(Outcome::Unknown)),
            }
        }
        count
    }

    pub(super) fn lose_client_frames(&mut self) {
        self.doubted = self.last_tag;
        self.quiet_since = None;
    }

    pub(super) fn lose_broker_frames(&mut self) {
        self.quiet_since = None;
        self.accounted_from = None;
        // The broker's close may have been in the gap.
        if matches!(self.unknown_tag, UnknownTag::Held(_)) {
            self.unknown_tag = UnknownTag::NotSeen;
            self.doubted = self.last_tag;
        }
    }

    /// Ends all open deliveries, as nothing more will be settled. Returns how many are known to be unacked.
    pub(super) fn abandon(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) -> u64 {
        self.apply_held_if_due(recorder);
        self.finish_transaction(Outcome::Unknown, recorder);
        self.committing = std::mem::take(&mut self.uncommitted);
        self.finish_transaction(Outcome::RolledBack, recorder);
        let mut unacked = 0;
        while let Some((tag, delivery)) = self.unsettled.take_first(u64::MAX) {
            let is_sure = self.is_surely_open(tag, &delivery) && state.unheard.is_none();
            unacked += u64::from(is_sure);
            let outcome = if is_sure { Outcome::Unacked } else { Outcome::Unknown };
            recorder.settle(delivery.receipt, Ending::unanswered(outcome));
        }
        unacked
    }
}
