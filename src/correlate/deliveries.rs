//! What a delivery changes: it gets its link, leaves its queue, and may come back.

use std::sync::Arc;

use super::Linker;
use super::choice::Choice;
use super::comebacks::{Departure, Place, attempts};
use super::crossings::Crossings;
use super::index::{Index, Serial, Shape, channel_key};
use super::suspects::{Past, Suspects};
use super::vhosts::{UNKNOWN_VHOST, VhostId};
use super::wanted::Wanted;
use crate::model::{Client, Crossing, Hop, Id, Link, Message, Moment, Outcome, Role, Unlinked, deaths, first_death};

/// The circumstances of a delivery.
#[derive(Clone, Copy)]
pub(super) struct Handover<'a> {
    pub(super) id: Id,
    pub(super) client: &'a Client,
    pub(super) realm: VhostId,
    /// It was counted among the deliveries of its twins.
    pub(super) announced: bool,
    pub(super) now: Moment,
}

struct Verdict {
    link: Link,
    /// The publish, if it is known which and was made to this broker.
    serial: Option<Serial>,
    crossing: Option<Arc<Crossing>>,
}

/// Weighs the publishes to this broker against what federation links and shovels may have brought.
fn judge(choice: &mut Choice<'_>, client: &Client, index: &mut Index, crossings: &Crossings) -> Verdict {
    let Wanted { message, fingerprint, now, shape: Shape { realm, .. }, .. } = choice.wanted;
    let (link, serial) = choice.make(index);
    if let Some(crossing) = link.publisher().and_then(|publisher| crossings.republished(publisher.id, now)) {
        return Verdict { link, serial, crossing: Some(crossing) };
    }
    let marks = message.marks;
    let role = if marks.federated { Some(Role::Federation) } else { marks.shovelled.then_some(Role::Shovel) };
    if role.is_some() || matches!(link, Link::Missing(_)) {
        let is_carrier = client.role(message.queue.as_deref()).is_some();
        let carried = crossings.find(fingerprint, now, |from| role.is_some() || !is_carrier || from != realm);
        let uncaptured = || {
            let hops = vec![Hop { role: role?, carrier: None, record: None, queue: None }];
            choice.wanted.has_crossed = true;
            Some(Arc::new(Crossing { origin: choice.make(index).0, hops }))
        };
        return match carried.or_else(uncaptured) {
            Some(crossing) => Verdict { link: crossing.origin.clone(), serial: None, crossing: Some(crossing) },
            None => Verdict { link, serial, crossing: None },
        };
    }
    let is_elsewhere = |from| from != realm && from != UNKNOWN_VHOST && realm != UNKNOWN_VHOST;
    let Some(other) = crossings.find(fingerprint, now, is_elsewhere) else {
        return Verdict { link, serial, crossing: None };
    };
    // A shovel may leave no mark, so this can be either.
    let mut suspects = Suspects::new(now);
    [link, other.origin.clone()].into_iter().for_each(|link| suspects.add_past(&Past { link, at: now }));
    Verdict { link: suspects.verdict(Link::Unique), serial: None, crossing: None }
}

impl Linker {
    pub(super) fn link(&mut self, message: &mut Message, handover: Handover<'_>) {
        let Handover { client, announced, now, .. } = handover;
        let Some(identity) = message.identity else {
            message.link = Link::Missing(Unlinked::Incomplete);
            return self.blindness.miss_deliveries(now);
        };
        let (realm, channel) = (self.realms.get(handover.realm), channel_key(client, message.channel));
        let queue = message.queue.as_ref().map(|name| realm.queue(name).begin_delivery(message, channel, now));
        let twins = self.index.twins.get_mut(&identity.fingerprint.key());
        let (has_twins, blur) = (twins.is_some(), self.options.clock_error);
        let wanted = Wanted {
            message,
            queue,
            fingerprint: identity.fingerprint,
            shape: Shape::of(message, identity, client, handover.realm),
            now,
            until: now + blur,
            has_crossed: false,
            first_route: first_death(message).and_then(|death| death.route()),
            rivals: twins.zip(queue).filter(|_| announced).map_or((0, 0), |(twins, queue)| twins.rivals(queue)),
        };
        let (comebacks, blindness) = (&mut self.comebacks, &self.blindness);
        let mut choice = Choice { wanted, realm, comebacks, blindness, blur, is_accounted: false };
        let Verdict { mut link, serial, crossing } = judge(&mut choice, client, &mut self.index, &self.crossings);
        choice.note_offset(&link, serial, &mut self.index.publishes);
        if let Link::Missing(reason) = &mut link {
            *reason =
                if self.index.forgotten_until.is_some() { Unlinked::MaybeForgotten } else { Unlinked::NotCaptured };
        }
        (message.link, message.crossing) = (link, crossing);
        match queue {
            Some(queue) => {
                self.realms.get(handover.realm).queues[queue].end_delivery(message, now);
                self.expect_back(message, handover, (identity.fingerprint.key(), queue), serial, has_twins);
            }
            None if has_twins => self.blindness.miss_deliveries(now),
            None => {}
        }
    }

    /// Notes whether and how the message may be delivered again.
    fn expect_back(
        &mut self,
        message: &Message,
        handover: Handover<'_>,
        place: Place,
        serial: Option<Serial>,
        has_twins: bool,
    ) {
        let Handover { id, client, now, .. } = handover;
        let is_unique = matches!(message.link, Link::Unique(_));
        if is_unique && message.redelivered == Some(true) {
            self.comebacks.take_requeued(place, attempts(message), now, now + self.options.clock_error);
        }
        match message.outcome {
            Outcome::Acked | Outcome::AutoAcked => {}
            Outcome::Pending | Outcome::Unknown if is_unique || !has_twins => {
                if let Some(publish) = serial.and_then(|serial| self.index.publishes.get_mut(serial)) {
                    publish.may_come_back = true;
                }
            }
            outcome => {
                let rejection = deaths(message)
                    .find(|death| death.is_rejection() && Some(death.queue()) == message.queue.as_deref());
                let departure = Departure {
                    id,
                    place,
                    past: Past { link: message.link.clone(), at: now },
                    channel: channel_key(client, message.channel),
                    rejections: rejection.map_or(0, |death| death.count()),
                    attempts: attempts(message).unwrap_or(0),
                };
                self.comebacks.depart(departure, outcome, message.settled_at.unwrap_or(now));
            }
        }
    }
}
