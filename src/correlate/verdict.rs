//! Finds a delivery's publish on this broker, and weighs it against what federation links and shovels have brought.

use std::sync::Arc;

use super::choice::{Choice, Chosen};
use super::crossings::Crossings;
use super::index::Index;
use super::past::Past;
use super::suspects::Suspects;
use super::wanted::Wanted;
use crate::model::{Client, Crossing, Hop, Link, Outlet, Role};
use crate::topology::UNKNOWN_VHOST;

pub(super) struct Verdict {
    pub(super) chosen: Chosen,
    pub(super) crossing: Option<Arc<Crossing>>,
}

#[inline(always)]
pub(super) fn judge(choice: &mut Choice<'_>, client: &Client, index: &mut Index, crossings: &Crossings) -> Verdict {
    let Wanted { message, fingerprint, now, shape, .. } = choice.wanted;
    let role =
        if message.marks.federated { Some(Role::Federation) } else { message.marks.shovelled.then_some(Role::Shovel) };
    let is_elsewhere = |from| from != shape.vhost && from != UNKNOWN_VHOST && shape.vhost != UNKNOWN_VHOST;
    let from_elsewhere = crossings.find(fingerprint, now, is_elsewhere);
    choice.may_have_crossed = from_elsewhere.is_some() && !crossings.has_republished();
    let chosen = if role.is_some() && !crossings.has_republished() {
        Chosen::NOTHING
    } else if message.marks.from_stream {
        choice.choose_in_stream(index)
    } else if message.marks.outlet == Outlet::Retained {
        choice.choose_retained(client, index)
    } else {
        choice.choose_despite_changes(index)
    };
    if crossings.has_republished()
        && let Some(crossing) = chosen.link.publisher().and_then(|publisher| crossings.republished(publisher.id, now))
    {
        return Verdict { chosen, crossing: Some(crossing) };
    }
    if role.is_some() || matches!(chosen.link, Link::Missing(_)) {
        let is_carrier = client.role(message.queue.as_deref()).is_some();
        let carried = crossings.find(fingerprint, now, |from| role.is_some() || !is_carrier || from != shape.vhost);
        let uncaptured = || {
            let hops = vec![Hop { role: role?, carrier: None, record: None, queue: None }];
            choice.wanted.has_crossed = true;
            Some(Arc::new(Crossing { origin: choice.choose(index).link, hops }))
        };
        return match carried.or_else(uncaptured) {
            Some(crossing) => {
                // The publishes that fill this queue are not on the wire.
                choice.contents.is_fed_unseen = true;
                Verdict { chosen: Chosen { link: crossing.origin.clone(), sole: None }, crossing: Some(crossing) }
            }
            None => Verdict { chosen, crossing: None },
        };
    }
    let Some(other) = from_elsewhere else { return Verdict { chosen, crossing: None } };
    // A shovel may leave no mark, so this can be either.
    let mut suspects = Suspects::new(now);
    for link in [chosen.link, other.origin.clone()] {
        suspects.add_past(&Past { link, at: now });
    }
    Verdict { chosen: Chosen { link: suspects.verdict(Link::Unique), sole: chosen.sole }, crossing: None }
}
