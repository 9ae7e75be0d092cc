//! The sessions of a connection: their links, and what becomes of each transfer.

use super::is_error;
use super::links::Link;
use super::management::Management;
use super::sessions::{Half, Halves, Unsettled};
use super::transactions::{Discharge, Transactions};
use crate::amqp::v10::Composite;
use crate::base::Peer;
use crate::broker::connection::Line;
use crate::broker::journal::{Ending, Pen};
use crate::decode::v10::{Control, Disposition, Transfer};
use crate::record::{Action, Command, Fields, Outcome};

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

impl Traffic {
    pub(super) fn perform(
        &mut self,
        from: Peer,
        channel: u16,
        kind: Composite,
        fields: Fields,
        line: &Line,
        pen: &mut Pen<'_>,
    ) {
        match kind {
            Composite::Begin => self.begin(from, channel, &fields, line, pen),
            Composite::Attach => self.attach(from, channel, &fields, line, pen),
            Composite::Detach => self.detach(from, channel, fields, line, pen),
            Composite::End => self.end(from, channel, fields, line, pen),
            _ => {}
        }
    }

    fn reset(&mut self, peer: Peer, channel: u16, line: &Line, pen: &mut Pen<'_>) {
        std::mem::take(self.halves.get(peer, channel)).abandon(peer, None, line, pen);
    }

    fn begin(&mut self, from: Peer, channel: u16, fields: &Fields, line: &Line, pen: &mut Pen<'_>) {
        self.reset(from, channel, line, pen);
        let partner = fields.number("remote_channel").map(|partner| partner as u16);
        if let Some(partner) = partner {
            // If it has a partner already, its own new begin was lost.
            if self.halves.get(from.other(), partner).partner.is_some() {
                self.reset(from.other(), partner, line, pen);
            }
            self.halves.join(from, channel, partner, false);
        }
        if partner.is_some() || line.unheard.is_some() {
            pen.command(Action::ChannelOpen, Some(self.halves.shown_channel(from, channel)), Fields::default());
        }
    }

    fn attach(&mut self, from: Peer, channel: u16, attach: &Fields, line: &Line, pen: &mut Pen<'_>) {
        let Some((name, handle)) = attach.text("link").zip(attach.number("handle")) else { return };
        let client_sends = attach.flag("receives") == (from == Peer::Broker);
        let [terminus, has_terminus] = if client_sends { ["target", "has_target"] } else { ["source", "has_source"] };
        let mut link = Link::new(name.clone(), client_sends, attach.text(terminus).cloned(), self.is_rabbitmq);
        link.is_coordinator = attach.flag("is_coordinator");
        if let Some((_, other)) = self.halves.partner(from, channel).and_then(|partner| partner.counterpart(&link)) {
            link.share_address(other);
        }
        // A broker refuses a link by answering without a terminus, and then detaches it.
        if (from == Peer::Broker || line.unheard.is_some()) && attach.flag(has_terminus) && !link.is_management() {
            let action = if client_sends { Action::SenderAttach } else { Action::Consume };
            let fields = link.fields().with("presettled", attach.flag("presettled"));
            pen.command(action, Some(self.halves.shown_channel(from, channel)), fields);
        }
        self.halves.get(from, channel).attach(handle as u32, link);
    }

    fn detach(&mut self, from: Peer, channel: u16, detach: Fields, line: &Line, pen: &mut Pen<'_>) {
        let Some(handle) = detach.number("handle").map(|handle| handle as u32) else { return };
        let link = self.halves.get(from, channel).detach(handle);
        if let Some((link, partner)) = link.as_ref().zip(self.halves.partner(from, channel)) {
            let has_gap = partner.has_gap;
            if let Some((handle, other)) = partner.counterpart(link) {
                other.is_closing = true;
                has_gap.then(|| partner.detach(handle));
            }
        }
        if let (Peer::Broker, Some((first, last))) = (from, link.as_ref().and_then(|link| link.deliveries)) {
            self.halves.get(from, channel).abandon(from, Some((handle, first..=last)), line, pen);
        }
        let trouble = is_error(&detach);
        if trouble || link.as_ref().is_some_and(|link| !link.is_closing && !link.is_management()) {
            let action = if link.as_ref().is_some_and(|link| !link.client_sends) {
                Action::Cancel
            } else {
                Action::SenderDetach
            };
            let fields = link.map(|link| link.fields()).unwrap_or_default().with("by", from.name()).with_all(detach);
            let channel = Some(self.halves.shown_channel(from, channel));
            pen.report(Command { action, channel, asked: pen.moment(), trouble, fields });
        }
    }

    fn end(&mut self, from: Peer, channel: u16, end: Fields, line: &Line, pen: &mut Pen<'_>) {
        let is_answer = std::mem::replace(&mut self.halves.get(from, channel).is_ending, true);
        let mut unacked = 0;
        if let Some(partner) = self.halves.partner(from, channel) {
            // This peer will settle nothing more.
            unacked = partner.abandon(from.other(), None, line, pen) * u64::from(from == Peer::Client);
            partner.is_ending = true;
            partner.has_gap.then(|| partner.lose_frames());
        }
        if from == Peer::Broker {
            unacked = self.halves.get(from, channel).abandon(from, None, line, pen);
        }
        if !is_answer || is_error(&end) {
            let (trouble, channel) = (is_error(&end), Some(self.halves.shown_channel(from, channel)));
            let fields = Fields::default().with("by", from.name()).with_all(end).with("unacked", unacked);
            pen.report(Command { action: Action::ChannelClose, channel, asked: pen.moment(), trouble, fields });
        }
        if is_answer {
            self.halves.partner(from, channel).into_iter().for_each(|partner| *partner = Half::default());
            self.reset(from, channel, line, pen);
        }
    }

    pub(super) fn transfer(&mut self, from: Peer, mut transfer: Transfer, line: &Line, pen: &mut Pen<'_>) {
        let channel = transfer.message.channel;
        let half = self.halves.get(from, channel);
        transfer.message.channel = half.partner.filter(|_| from == Peer::Broker).unwrap_or(channel);
        let id = half.number(transfer.frame.delivery_id.unwrap_or(0));
        let link = half.links.get_mut(&transfer.frame.handle);
        if transfer.frame.aborted {
            let fields = link.map(|link| link.fields()).unwrap_or_default().with("by", from.name());
            return pen.command(Action::Aborted, Some(transfer.message.channel), fields);
        }
        let may_coordinate = from == Peer::Client && link.as_ref().is_none_or(|link| link.is_coordinator);
        match (transfer.control.take_if(|control| may_coordinate && !matches!(control, Control::Map(_))), link) {
            (Some(Control::Discharge { transaction, fail }), _) => {
                return self.transactions.ask(channel, id, Discharge { transaction, fail, asked: pen.moment() });
            }
            (Some(_), _) => return pen.command(Action::TxSelect, Some(channel), Fields::default()),
            (None, Some(link)) if link.is_management() => return self.management.transfer(&transfer, pen),
            (None, Some(link)) => {
                link.label(&mut transfer.message, self.is_rabbitmq);
                link.deliveries.get_or_insert((id, id)).1 = id;
            }
            (None, None) => {}
        }

        let Transfer { frame, mut message, .. } = transfer;
        pen.journal.health.incomplete_messages += u64::from(message.is_incomplete());
        let provisional = if line.unheard.is_some() { Outcome::Unknown } else { Outcome::Pending };
        message.transactional = from == Peer::Client && frame.transaction.is_some();
        match frame.transaction.filter(|_| from == Peer::Client) {
            _ if !frame.settled => {
                let open = Unsettled { stub: pen.unfinished(message, provisional), handle: frame.handle };
                let crowded_out =
                    pen.is_crowded(half.unsettled.len()).then(|| half.unsettled.take_first(u64::MAX)).flatten();
                let replaced = half.unsettled.insert(id, open);
                crowded_out.into_iter().for_each(|(_, oldest)| pen.forget(oldest.stub));
                replaced.into_iter().for_each(|other| pen.settle(other.stub, Ending::unanswered(Outcome::Unknown)));
            }
            Some(transaction) => self.transactions.publish(transaction, pen.unfinished(message, provisional), pen),
            None => pen.finished(message, if from == Peer::Client { Outcome::Sent } else { Outcome::AutoAcked }),
        }
    }

    pub(super) fn dispose(&mut self, from: Peer, disposition: &Disposition, pen: &mut Pen<'_>) {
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
        while let Some((id, Unsettled { stub, .. })) = half.unsettled.take_within(first, last) {
            // Settling without an outcome leaves it to the broker's default.
            let Some(outcome) = outcome else {
                pen.settle(stub, Ending::unanswered(Outcome::Unknown));
                continue;
            };
            // A range may pass over one that was settled otherwise in a gap.
            let inferred = half.is_partner_inferred || (id <= half.doubted && first != last);
            let ending =
                Ending { inferred, reason: disposition.reason.clone(), ..Ending::answered(outcome, pen.moment()) };
            match disposition.transaction.clone() {
                Some(transaction) if outcome == Outcome::Confirmed => self.transactions.publish(transaction, stub, pen),
                Some(transaction) if sender == Peer::Broker => self.transactions.answer(transaction, stub, ending, pen),
                _ => pen.settle(stub, ending),
            }
        }
        if let (Peer::Client, Some(outcome)) = (sender, outcome) {
            self.transactions.conclude(sender_channel, (first, last), outcome == Outcome::Confirmed, pen);
        }
    }

    pub(super) fn lose_frames(&mut self, from: Peer) {
        self.halves.0[from as usize].values_mut().for_each(Half::lose_frames);
        self.halves.0[from.other() as usize].values_mut().for_each(Half::lose_answers);
    }

    /// Counts those that are known to be unacked.
    pub(super) fn abandon_deliveries(&mut self, line: &Line, pen: &mut Pen<'_>) -> u64 {
        self.halves.0[Peer::Broker as usize].values_mut().map(|half| half.abandon(Peer::Broker, None, line, pen)).sum()
    }

    pub(super) fn finish(&mut self, line: &Line, pen: &mut Pen<'_>) {
        self.abandon_deliveries(line, pen);
        self.halves.0[Peer::Client as usize]
            .values_mut()
            .for_each(|half| _ = half.abandon(Peer::Client, None, line, pen));
        self.transactions.finish(pen);
        self.management.give_up(0, pen);
    }
}
