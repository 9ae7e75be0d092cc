//! The deliveries that a client has not settled.

use crate::model::{HashMap, Hint, Outcome};
use crate::outcome::{Ending, Ledger, Receipt, Recorder};
use crate::protocol::session::ConnectionState;
use crate::protocol::stomp::decoded::{AckMode, Delivered, Key, Settlement};

/// Another broker's cumulative ACK is applied to this many of the oldest deliveries. The rest are in doubt.
const MOST_PASSED: usize = 1024;

struct Delivery {
    receipt: Receipt,
    id: Key,
    subscription: Key,
    /// Both of these are unknown for a subscription from before the capture, unless the delivery shows them.
    mode: Option<AckMode>,
    is_open: bool,
}

#[derive(Default)]
pub(super) struct Deliveries {
    /// These are numbered from 1 in the order in which they came.
    unsettled: Ledger<Delivery>,
    numbers: HashMap<Key, u64>,
    last: u64,
    /// Deliveries up to this one may have been settled in a way that was not followed.
    doubted: u64,
}

impl Deliveries {
    pub(super) fn add(
        &mut self,
        delivered: Delivered,
        mode: Option<AckMode>,
        state: &ConnectionState,
        recorder: &mut Recorder<'_>,
    ) {
        let Delivered { message, subscription, id, asks_for_ack, .. } = delivered;
        if mode == Some(AckMode::Auto) {
            recorder.finished(message, Outcome::AutoAcked);
            return;
        }
        let is_open = mode.is_some() || asks_for_ack;
        let provisional = if is_open && state.unheard.is_none() { Outcome::Pending } else { Outcome::Unknown };
        let receipt = recorder.unfinished(message, provisional);
        self.last += 1;
        self.unsettled.insert(self.last, Delivery { receipt, id, subscription, mode, is_open });
        if let Some(earlier) = self.numbers.insert(id, self.last).and_then(|number| self.unsettled.take(number)) {
            recorder.settle(earlier.receipt, Ending::unanswered(Outcome::Unknown));
        }
        if recorder.is_crowded(self.unsettled.len())
            && let Some((_, oldest)) = self.unsettled.take_first(u64::MAX)
        {
            self.numbers.remove(&oldest.id);
            recorder.forget(oldest.receipt);
        }
    }

    /// In RabbitMQ, the mode `client` settles all earlier deliveries of the connection, whatever their subscription.
    pub(super) fn settle(&mut self, settlement: Settlement, is_rabbitmq: bool, recorder: &mut Recorder<'_>) {
        // What another broker does with a message that is refused, the wire does not show.
        let outcome =
            if is_rabbitmq || settlement.outcome == Outcome::Acked { settlement.outcome } else { Outcome::Unknown };
        let named = self.numbers.remove(&settlement.id).and_then(|number| Some((number, self.unsettled.take(number)?)));
        if outcome != Outcome::Acked && recorder.client.joined_late {
            recorder.hint(Hint::OldDeliveryGivenUp);
        }
        let Some((number, named)) = named else {
            self.doubted = self.last;
            return;
        };
        match named.mode {
            Some(AckMode::Client) => {
                let earlier = self.unsettled.onward(0).take_while(|(own, _)| *own < number);
                let most = if is_rabbitmq { usize::MAX } else { MOST_PASSED };
                if earlier.take(MOST_PASSED + 1).count() > most {
                    self.doubted = self.doubted.max(number);
                }
                let earlier = self.unsettled.onward(0).take_while(|(own, _)| *own < number).take(most);
                let covered = earlier.filter(|(_, own)| is_rabbitmq || own.subscription == named.subscription);
                for own in covered.map(|(own, _)| own).collect::<Vec<_>>() {
                    self.end(own, outcome, true, recorder);
                }
            }
            Some(_) => {}
            None => self.doubted = self.doubted.max(number),
        }
        recorder.settle(named.receipt, Ending::answered(outcome, recorder.moment()));
    }

    /// Ends a delivery that no ACK has named, and says whether it was surely still open.
    fn end(&mut self, number: u64, outcome: Outcome, is_answered: bool, recorder: &mut Recorder<'_>) -> bool {
        let Some(delivery) = self.unsettled.take(number) else { return false };
        self.numbers.remove(&delivery.id);
        let is_sure = delivery.is_open && number > self.doubted;
        let ending = match (is_sure, is_answered) {
            (true, true) => Ending::answered(outcome, recorder.moment()),
            (true, false) => Ending::unanswered(outcome),
            (false, _) => Ending::unanswered(Outcome::Unknown),
        };
        recorder.settle(delivery.receipt, ending);
        is_sure
    }

    pub(super) fn doubt_all(&mut self) {
        self.doubted = self.last;
    }

    /// Ends all deliveries, and returns how many are known to be unacked.
    pub(super) fn abandon(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) -> u64 {
        if state.unheard.is_some() {
            self.doubt_all();
        }
        let mut unacked = 0;
        while let Some((number, _)) = self.unsettled.first() {
            unacked += u64::from(self.end(number, Outcome::Unacked, false, recorder));
        }
        unacked
    }
}
