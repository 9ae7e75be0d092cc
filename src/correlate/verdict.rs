//! Finds a delivery's publish on this broker, and weighs it against what federation links and shovels have brought.

use std::sync::Arc;

use super::choice::{Choice, Chosen};
use super::contents::{STREAM_LINK_BYTES, take_room};
use super::crossings::Crossings;
use super::index::Index;
use super::past::Past;
use super::suspects::Suspects;
use super::wanted::Wanted;
use crate::model::{Client, Crossing, Hop, Link, Role};
use crate::topology::UNKNOWN_VHOST;

pub(super) struct Verdict {
    pub(super) chosen: Chosen,
    pub(super) crossing: Option<Arc<Crossing>>,
}

#[inline]
fn choose(choice: &mut Choice<'_>, index: &mut Index) -> Chosen {
    let key = choice.wanted.fingerprint.key();
    let Some(twins) = index.twins.get_mut(&key) else {
        return index.single(key).map_or(Chosen::NOTHING, |serial| choice.link_to_sole(serial, &mut index.publishes));
    };
    let chosen = choice.link_to_twin(twins, &mut index.publishes);
    twins.charge(&mut index.weight_of_twins);
    chosen
}

#[inline]
fn choose_despite_changes(choice: &mut Choice<'_>, index: &mut Index) -> Chosen {
    loop {
        let chosen = choose(choice, index);
        let may_be_modified = choice.unseen.may_be_modified && !choice.wanted.is_fresh();
        if !may_be_modified || choice.wanted.may_be_modified || !matches!(chosen.link, Link::Missing(_)) {
            return chosen;
        }
        choice.wanted.may_be_modified = true;
        choice.history = None;
    }
}

/// A stream is read again and again. Its order is known as far as it has been read from its start.
fn choose_in_stream(choice: &mut Choice<'_>, index: &mut Index) -> Chosen {
    let Wanted { message, fingerprint, now, .. } = choice.wanted;
    let offset = message.properties().headers().integer(b"x-stream-offset");
    let known = offset.and_then(|offset| choice.contents.links_by_offset.get(&offset));
    if let Some((_, past)) = known.filter(|(key, _)| *key == fingerprint.key()) {
        return Chosen { link: past.link_at(now), sole: None };
    }
    let has_twins = index.twins.contains_key(&fingerprint.key());
    let is_next =
        offset == Some(choice.contents.next_offset) && (!has_twins || take_room(choice.room, STREAM_LINK_BYTES));
    if !is_next {
        choice.history = None;
        return choose(choice, index);
    }
    let chosen = choose(choice, index);
    if let Some(publish) = chosen.sole.and_then(|serial| index.publishes.get_mut(serial)) {
        publish.taken.add(choice.origin.home, chosen.link.assumes());
    }
    // One that has no twin yet may get one before it is read again.
    if has_twins || (!message.marks.has_id && take_room(choice.room, STREAM_LINK_BYTES)) {
        let past = Past { link: chosen.link.clone(), at: now };
        choice.contents.links_by_offset.insert(choice.contents.next_offset, (fingerprint.key(), past));
    }
    choice.contents.next_offset += 1;
    chosen
}

#[inline]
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
        choose_in_stream(choice, index)
    } else {
        choose_despite_changes(choice, index)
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
            Some(Arc::new(Crossing { origin: choose(choice, index).link, hops }))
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
