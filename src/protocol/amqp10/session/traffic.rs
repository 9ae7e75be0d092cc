//! The sessions of a connection: their links, and what becomes of each transfer.

use super::links::Link;
use super::management::Management;
use super::sessions::{Half, Halves, OpenDelivery};
use super::transactions::{Discharge, Transactions};
use crate::model::{Action, Close, Command, Consume, Fields, Outcome, Peer};
use crate::outcome::{Ending, Recorder};
use crate::protocol::amqp10::decoded::{Attach, Control, Disposition, Error, Transfer, close_of};
use crate::protocol::amqp10::wire::spec::Composite;
use crate::protocol::session::Transport;

#[derive(Default)]
pub(super) struct Traffic {
    pub(super) is_rabbitmq: bool,
    halves: Halves,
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
    fn reset(&mut self, peer: Peer, channel: u16, transport: &Transport, recorder: &mut Recorder<'_>) {
        std::mem::take(self.halves.get(peer, channel)).abandon(peer, None, transport, recorder);
    }

    pub(super) fn begin(
        &mut self,
        from: Peer,
        channel: u16,
        partner: Option<u16>,
        transport: &Transport,
        recorder: &mut Recorder<'_>,
    ) {
        self.reset(from, channel, transport, recorder);

        if let Some(partner) = partner {
            // If it has a partner already, its own new begin was lost.
            if self.halves.get(from.other(), partner).partner.is_some() {
                self.reset(from.other(), partner, transport, recorder);
            }
            self.halves.join(from, channel, partner, false);
        }
        if partner.is_some() || transport.unheard.is_some() {
            recorder.command(Action::ChannelOpen, Some(self.halves.shown_channel(from, channel)), Fields::default());
        }
    }

    pub(super) fn attach(
        &mut self,
        from: Peer,
        channel: u16,
        attach: Attach,
        transport: &Transport,
        recorder: &mut Recorder<'_>,
    ) {
        let Some((name, handle)) = attach.name.zip(attach.handle) else { return };
        let client_sends = attach.receives == (from == Peer::Broker);
        let terminus = if client_sends { attach.target } else { attach.source };
        let has_terminus = terminus.is_some();
        let mut link = Link::new(name, client_sends, terminus.and_then(|terminus| terminus.address), self.is_rabbitmq);
        link.is_coordinator = attach.is_coordinator;
        if let Some((_, other)) = self.halves.partner(from, channel).and_then(|partner| partner.counterpart(&link)) {
            link.share_address(other);
        }
        // A broker refuses a link by answering without a terminus, and then detaches it.
        if (from == Peer::Broker || transport.unheard.is_some()) && has_terminus && !link.is_management() {
            let consume = Consume { tag: Some(link.name.clone()), auto_ack: attach.presettled, prefetch: None };
            let action = if client_sends { Action::SenderAttach } else { Action::Consume(consume) };
            let mut command = link_command(action, Some(&link), self.halves.shown_channel(from, channel), recorder);
            command.fields.set("presettled", attach.presettled);
            recorder.report(command);
        }
        self.halves.get(from, channel).attach(handle, link);
    }

    pub(super) fn detach(
        &mut self,
        from: Peer,
        channel: u16,
        handle: Option<u32>,
        error: Option<Error>,
        transport: &Transport,
        recorder: &mut Recorder<'_>,
    ) {
        let Some(handle) = handle else { return };
        let link = self.halves.get(from, channel).detach(handle);
        if let Some((link, partner)) = link.as_ref().zip(self.halves.partner(from, channel)) {
            let has_gap = partner.has_gap;
            if let Some((handle, other)) = partner.counterpart(link) {
                other.is_closing = true;
                has_gap.then(|| partner.detach(handle));
            }
        }
        if let (Peer::Broker, Some((first, last))) = (from, link.as_ref().and_then(|link| link.deliveries)) {
            self.halves.get(from, channel).abandon(from, Some((handle, first..=last)), transport, recorder);
        }
        let trouble = error.is_some();
        if trouble || link.as_ref().is_some_and(|link| !link.is_closing && !link.is_management()) {
            let (close, fields) = close_of(from, error);
            let action = match &link {
                Some(link) if !link.client_sends => Action::Cancel { tag: Some(link.name.clone()), close },
                _ => Action::SenderDetach(close),
            };
            let mut command = link_command(action, link.as_ref(), self.halves.shown_channel(from, channel), recorder);
            command.fields.merge(fields.with("handle", u64::from(handle)));
            recorder.report(Command { trouble, ..command });
        }
    }

    pub(super) fn end(
        &mut self,
        from: Peer,
        channel: u16,
        error: Option<Error>,
        transport: &Transport,
        recorder: &mut Recorder<'_>,
    ) {
        let is_answer = std::mem::replace(&mut self.halves.get(from, channel).is_ending, true);
        let mut unacked = 0;
        if let Some(partner) = self.halves.partner(from, channel) {
            // This peer will settle nothing more.
            unacked = partner.abandon(from.other(), None, transport, recorder) * u64::from(from == Peer::Client);
            partner.is_ending = true;
            partner.has_gap.then(|| partner.lose_frames());
        }
        if from == Peer::Broker {
            unacked = self.halves.get(from, channel).abandon(from, None, transport, recorder);
        }
        let trouble = error.is_some();
        if !is_answer || trouble {
            let (close, fields) = close_of(from, error);
            let action = Action::ChannelClose(Close { unacked, ..close });
            let channel = Some(self.halves.shown_channel(from, channel));
            let command = Command::new(action, channel, recorder.moment(), fields.with("unacked", unacked));
            recorder.report(Command { trouble, ..command });
        }
        if is_answer {
            self.halves.partner(from, channel).into_iter().for_each(|partner| *partner = Half::default());
            self.reset(from, channel, transport, recorder);
        }
    }

    pub(super) fn transfer(
        &mut self,
        from: Peer,
        mut transfer: Transfer,
        transport: &Transport,
        recorder: &mut Recorder<'_>,
    ) {
        let channel = transfer.message.channel;
        let half = self.halves.get(from, channel);
        transfer.message.channel = half.partner.filter(|_| from == Peer::Broker).unwrap_or(channel);
        let id = half.number(transfer.frame.delivery_id.unwrap_or(0));
        let link = half.links.get_mut(&transfer.frame.handle);
        if transfer.frame.aborted {
            let mut command = link_command(Action::Aborted, link.as_deref(), transfer.message.channel, recorder);
            command.fields.set("by", from.name());
            return recorder.report(command);
        }
        let may_coordinate = from == Peer::Client && link.as_ref().is_none_or(|link| link.is_coordinator);
        match (transfer.control.take_if(|control| may_coordinate && !matches!(control, Control::Map(_))), link) {
            (Some(Control::Discharge { transaction, fail }), _) => {
                return self.transactions.ask(channel, id, Discharge { transaction, fail, asked: recorder.moment() });
            }
            (Some(_), _) => return recorder.command(Action::TxSelect, Some(channel), Fields::default()),
            (None, Some(link)) if link.is_management() => return self.management.transfer(&transfer, recorder),
            (None, Some(link)) => {
                link.label(&mut transfer.message, self.is_rabbitmq);
                link.deliveries.get_or_insert((id, id)).1 = id;
            }
            (None, None) => {}
        }

        let Transfer { frame, mut message, .. } = transfer;
        recorder.journal.health.incomplete_messages += u64::from(message.is_incomplete());
        let provisional = if transport.unheard.is_some() { Outcome::Unknown } else { Outcome::Pending };
        message.transactional = from == Peer::Client && frame.transaction.is_some();
        match frame.transaction.filter(|_| from == Peer::Client) {
            _ if !frame.settled => {
                let open = OpenDelivery { receipt: recorder.unfinished(message, provisional), handle: frame.handle };
                let crowded_out =
                    recorder.is_crowded(half.unsettled.len()).then(|| half.unsettled.take_first(u64::MAX)).flatten();
                let replaced = half.unsettled.insert(id, open);
                crowded_out.into_iter().for_each(|(_, oldest)| recorder.forget(oldest.receipt));
                replaced
                    .into_iter()
                    .for_each(|other| recorder.settle(other.receipt, Ending::unanswered(Outcome::Unknown)));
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
        if by_receiver && self.halves.get(from, channel).partner.is_none() {
            self.halves.infer_partner(from, channel, disposition.last);
        }
        let sender_channel = if by_receiver { self.halves.get(from, channel).partner } else { Some(channel) };
        let Some(sender_channel) = sender_channel else { return };
        let half = self.halves.get(sender, sender_channel);
        let first = half.widen(disposition.first);
        let last = first + u64::from(disposition.last.wrapping_sub(disposition.first));
        while let Some((id, OpenDelivery { receipt, .. })) = half.unsettled.take_within(first, last) {
            // Settling without an outcome leaves it to the broker's default.
            let Some(outcome) = outcome else {
                recorder.settle(receipt, Ending::unanswered(Outcome::Unknown));
                continue;
            };
            // A range may pass over one that was settled otherwise in a gap.
            let inferred = half.is_partner_inferred || (id <= half.doubted && first != last);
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
        self.halves.0[from as usize].values_mut().for_each(Half::lose_frames);
        self.halves.0[from.other() as usize].values_mut().for_each(Half::lose_answers);
    }

    /// Counts those that are known to be unacked.
    pub(super) fn abandon_deliveries(&mut self, transport: &Transport, recorder: &mut Recorder<'_>) -> u64 {
        self.halves.0[Peer::Broker as usize]
            .values_mut()
            .map(|half| half.abandon(Peer::Broker, None, transport, recorder))
            .sum()
    }

    pub(super) fn finish(&mut self, transport: &Transport, recorder: &mut Recorder<'_>) {
        self.abandon_deliveries(transport, recorder);
        self.halves.0[Peer::Client as usize]
            .values_mut()
            .for_each(|half| _ = half.abandon(Peer::Client, None, transport, recorder));
        self.transactions.finish(recorder);
        self.management.give_up(0, recorder);
    }
}
