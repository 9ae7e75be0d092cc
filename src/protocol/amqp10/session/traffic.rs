//! The sessions of a connection: their links, and what becomes of each transfer.

use super::endpoints::{Endpoint, Endpoints, OpenDelivery};
use super::links::Link;
use super::management::Management;
use super::transactions::{Discharge, Transactions};
use crate::model::{Action, Close, Command, Consume, Fields, Outcome, Peer};
use crate::outcome::{Ending, Recorder};
use crate::protocol::amqp10::decoded::{Attach, Control, Disposition, Error, Transfer, close_of};
use crate::protocol::amqp10::wire::spec::Composite;
use crate::protocol::session::ConnectionState;

#[derive(Default)]
pub(super) struct Traffic {
    pub(super) is_rabbitmq: bool,
    endpoints: Endpoints,
    transactions: Transactions,
    management: Management,
}

fn outcome(sender: Peer, state: Composite) -> Option<Outcome> {
    let (of_publish, of_delivery) = match state {
        Composite::Accepted => (Outcome::Confirmed, Outcome::Acked),
        Composite::Rejected => (Outcome::Nacked, Outcome::Rejected),
        Composite::Released | Composite::Modified => (Outcome::Returned, Outcome::Requeued),
        _ => return None,
    };
    Some(if sender == Peer::Client { of_publish } else { of_delivery })
}

/// Makes a command about a link, which may be unknown.
fn link_command(action: Action, link: Option<&Link>, channel: u16, recorder: &Recorder<'_>) -> Command {
    let mut command = Command::new(action, Some(channel), recorder.moment(), Fields::default());
    if let Some(link) = link {
        link.describe(&mut command);
    }
    command
}

impl Traffic {
    fn reset(&mut self, peer: Peer, channel: u16, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        std::mem::take(self.endpoints.get(peer, channel)).abandon(peer, None, state, recorder);
    }

    pub(super) fn begin(
        &mut self,
        from: Peer,
        channel: u16,
        partner: Option<u16>,
        state: &ConnectionState,
        recorder: &mut Recorder<'_>,
    ) {
        self.reset(from, channel, state, recorder);

        if let Some(partner) = partner {
            // If it has a partner already, its own new begin was lost.
            if self.endpoints.get(from.other(), partner).partner.is_some() {
                self.reset(from.other(), partner, state, recorder);
            }
            self.endpoints.join(from, channel, partner, false);
        }
        if partner.is_some() || state.unheard.is_some() {
            recorder.command(Action::ChannelOpen, Some(self.endpoints.shown_channel(from, channel)), Fields::default());
        }
    }

    pub(super) fn attach(
        &mut self,
        from: Peer,
        channel: u16,
        attach: Attach,
        state: &ConnectionState,
        recorder: &mut Recorder<'_>,
    ) {
        let Some((name, handle)) = attach.name.zip(attach.handle) else { return };
        let client_sends = attach.receives == (from == Peer::Broker);
        let terminus = if client_sends { attach.target } else { attach.source };
        let has_terminus = terminus.is_some();
        let mut link = Link::new(name, client_sends, terminus.and_then(|terminus| terminus.address), self.is_rabbitmq);
        link.is_coordinator = attach.is_coordinator;
        if let Some((_, other)) = self.endpoints.partner(from, channel).and_then(|partner| partner.counterpart(&link)) {
            link.share_address(other);
        }
        // A broker refuses a link by answering without a terminus, and then detaches it.
        if (from == Peer::Broker || state.unheard.is_some()) && has_terminus && !link.is_management() {
            let consume = Consume { tag: Some(link.name.clone()), auto_ack: attach.presettled, prefetch: None };
            let action = if client_sends { Action::SenderAttach } else { Action::Consume(consume) };
            let mut command = link_command(action, Some(&link), self.endpoints.shown_channel(from, channel), recorder);
            command.fields.set("presettled", attach.presettled);
            recorder.report(command);
        }
        self.endpoints.get(from, channel).attach(handle, link);
    }

    pub(super) fn detach(
        &mut self,
        from: Peer,
        channel: u16,
        handle: Option<u32>,
        error: Option<Error>,
        state: &ConnectionState,
        recorder: &mut Recorder<'_>,
    ) {
        let Some(handle) = handle else { return };
        let link = self.endpoints.get(from, channel).detach(handle);
        if let Some((link, partner)) = link.as_ref().zip(self.endpoints.partner(from, channel)) {
            let has_gap = partner.has_gap;
            if let Some((handle, other)) = partner.counterpart(link) {
                other.is_closing = true;
                if has_gap {
                    partner.detach(handle);
                }
            }
        }
        if let (Peer::Broker, Some((first, last))) = (from, link.as_ref().and_then(|link| link.deliveries)) {
            self.endpoints.get(from, channel).abandon(from, Some((handle, first..=last)), state, recorder);
        }
        let trouble = error.is_some();
        if trouble || link.as_ref().is_some_and(|link| !link.is_closing && !link.is_management()) {
            let (close, fields) = close_of(from, error);
            let action = match &link {
                Some(link) if !link.client_sends => Action::Cancel { tag: Some(link.name.clone()), close },
                _ => Action::SenderDetach(close),
            };
            let mut command =
                link_command(action, link.as_ref(), self.endpoints.shown_channel(from, channel), recorder);
            command.fields.merge(fields.with("handle", u64::from(handle)));
            recorder.report(Command { trouble, ..command });
        }
    }

    pub(super) fn end(
        &mut self,
        from: Peer,
        channel: u16,
        error: Option<Error>,
        state: &ConnectionState,
        recorder: &mut Recorder<'_>,
    ) {
        let is_answer = std::mem::replace(&mut self.endpoints.get(from, channel).is_ending, true);
        let mut unacked = 0;
        if let Some(partner) = self.endpoints.partner(from, channel) {
            // This peer will settle nothing more.
            let unanswered = partner.abandon(from.other(), None, state, recorder);
            if from == Peer::Client {
                unacked = unanswered;
            }
            partner.is_ending = true;
            if partner.has_gap {
                partner.lose_frames();
            }
        }
        if from == Peer::Broker {
            unacked = self.endpoints.get(from, channel).abandon(from, None, state, recorder);
        }
        let trouble = error.is_some();
        if !is_answer || trouble {
            let (close, fields) = close_of(from, error);
            let action = Action::ChannelClose(Close { unacked, ..close });
            let channel = Some(self.endpoints.shown_channel(from, channel));
            let command = Command::new(action, channel, recorder.moment(), fields.with("unacked", unacked));
            recorder.report(Command { trouble, ..command });
        }
        if is_answer {
            if let Some(partner) = self.endpoints.partner(from, channel) {
                *partner = Endpoint::default();
            }
            self.reset(from, channel, state, recorder);
        }
    }

    pub(super) fn transfer(
        &mut self,
        from: Peer,
        mut transfer: Transfer,
        state: &ConnectionState,
        recorder: &mut Recorder<'_>,
    ) {
        let channel = transfer.message.channel;
        let endpoint = self.endpoints.get(from, channel);
        transfer.message.channel = endpoint.partner.filter(|_| from == Peer::Broker).unwrap_or(channel);
        let id = endpoint.number(transfer.frame.delivery_id.unwrap_or(0));
        let link = endpoint.links.get_mut(&transfer.frame.handle);
        if transfer.frame.aborted {
            let mut command = link_command(Action::Aborted, link.as_deref(), transfer.message.channel, recorder);
            command.fields.set("by", from.name());
            recorder.report(command);
            return;
        }
        let may_coordinate = from == Peer::Client && link.as_ref().is_none_or(|link| link.is_coordinator);
        match (transfer.control.take_if(|control| may_coordinate && !matches!(control, Control::Map(_))), link) {
            (Some(Control::Discharge { transaction, fail }), _) => {
                self.transactions.ask(channel, id, Discharge { transaction, fail, asked: recorder.moment() });
                return;
            }
            (Some(_), _) => {
                recorder.command(Action::TxSelect, Some(channel), Fields::default());
                return;
            }
            (None, Some(link)) if link.is_management() => {
                self.management.transfer(&transfer, recorder);
                return;
            }
            (None, Some(link)) => {
                link.label(&mut transfer.message, self.is_rabbitmq);
                let first = link.deliveries.map_or(id, |(first, _)| first);
                link.deliveries = Some((first, id));
            }
            (None, None) => {}
        }

        let Transfer { frame, mut message, .. } = transfer;
        recorder.journal.health.incomplete_messages += u64::from(message.is_incomplete());
        let provisional = if state.unheard.is_some() { Outcome::Unknown } else { Outcome::Pending };
        message.transactional = from == Peer::Client && frame.transaction.is_some();
        match frame.transaction.filter(|_| from == Peer::Client) {
            _ if !frame.settled => {
                let open = OpenDelivery { receipt: recorder.unfinished(message, provisional), handle: frame.handle };
                if recorder.is_crowded(endpoint.unsettled.len())
                    && let Some((_, oldest)) = endpoint.unsettled.take_first(u64::MAX)
                {
                    recorder.forget(oldest.receipt);
                }
                if let Some(replaced) = endpoint.unsettled.insert(id, open) {
                    recorder.settle(replaced.receipt, Ending::unanswered(Outcome::Unknown));
                }
            }
            Some(transaction) => {
                self.transactions.publish(transaction, recorder.unfinished(message, provisional), recorder)
            }
            None => recorder.finished(message, if from == Peer::Client { Outcome::Sent } else { Outcome::AutoAcked }),
        }
    }

    pub(super) fn dispose(&mut self, from: Peer, disposition: &Disposition, recorder: &mut Recorder<'_>) {
        let Disposition { channel, by_receiver, settled, .. } = *disposition;
        let sender = if by_receiver { from.other() } else { from };
        // RabbitMQ does not requeue what is undeliverable; it dead-letters it.
        let state = if disposition.is_undeliverable && self.is_rabbitmq {
            Some(Composite::Rejected)
        } else {
            disposition.state
        };
        let outcome = state.filter(|_| by_receiver).and_then(|state| outcome(sender, state));
        if outcome.is_none() && !settled {
            return;
        }
        if by_receiver && self.endpoints.get(from, channel).partner.is_none() {
            self.endpoints.infer_partner(from, channel, disposition.last);
        }
        let sender_channel = if by_receiver { self.endpoints.get(from, channel).partner } else { Some(channel) };
        let Some(sender_channel) = sender_channel else { return };
        let endpoint = self.endpoints.get(sender, sender_channel);
        let first = endpoint.widen(disposition.first);
        let last = first + u64::from(disposition.last.wrapping_sub(disposition.first));
        while let Some((id, OpenDelivery { receipt, .. })) = endpoint.unsettled.take_within(first, last) {
            // Settling without an outcome leaves it to the broker's default.
            let Some(outcome) = outcome else {
                recorder.settle(receipt, Ending::unanswered(Outcome::Unknown));
                continue;
            };
            // A range may pass over one that was settled otherwise in a gap.
            let inferred = endpoint.is_partner_inferred || (id <= endpoint.doubted && first != last);
            let ending =
                Ending { inferred, reason: disposition.reason.clone(), ..Ending::answered(outcome, recorder.moment()) };
            match disposition.transaction.clone() {
                Some(transaction) if outcome == Outcome::Confirmed => {
                    self.transactions.publish(transaction, receipt, recorder)
                }
                Some(transaction) if sender == Peer::Broker => {
                    self.transactions.answer(transaction, receipt, ending, recorder)
                }
                _ => recorder.settle(receipt, ending),
            }
        }
        if let (Peer::Client, Some(outcome)) = (sender, outcome) {
            self.transactions.conclude(sender_channel, (first, last), outcome == Outcome::Confirmed, recorder);
        }
    }

    pub(super) fn lose_frames(&mut self, from: Peer) {
        for endpoint in self.endpoints.0[from as usize].values_mut() {
            endpoint.lose_frames();
        }
        for endpoint in self.endpoints.0[from.other() as usize].values_mut() {
            endpoint.lose_answers();
        }
    }

    /// Ends the broker's open deliveries, and returns how many are known to be unacked.
    pub(super) fn abandon_deliveries(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) -> u64 {
        self.endpoints.0[Peer::Broker as usize]
            .values_mut()
            .map(|endpoint| endpoint.abandon(Peer::Broker, None, state, recorder))
            .sum()
    }

    pub(super) fn weight(&self) -> usize {
        self.endpoints.0.iter().flat_map(|own| own.values()).map(Endpoint::weight).sum()
    }

    pub(super) fn shed(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.finish(state, recorder);
        self.endpoints = Endpoints::default();
    }

    pub(super) fn finish(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.abandon_deliveries(state, recorder);
        for endpoint in self.endpoints.0[Peer::Client as usize].values_mut() {
            endpoint.abandon(Peer::Client, None, state, recorder);
        }
        self.transactions.finish(recorder);
        self.management.give_up(0, recorder);
    }
}
