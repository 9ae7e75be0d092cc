//! Finds a delivery's publish in the index, in the way that suits where it comes from: a queue, a stream, or the store
//! of retained messages.

use smallvec::SmallVec;

use super::choice::{Choice, Chosen};
use super::contents::{STREAM_LINK_BYTES, take_room};
use super::index::Index;
use super::listing::Listing;
use super::past::Past;
use super::publish::{Fate, Publish};
use super::runs::offset;
use super::suspects::Suspects;
use super::timing::SETTLING;
use super::wanted::Wanted;
use crate::model::{Client, Link};

impl Choice<'_> {
    #[inline(always)]
    pub(super) fn choose(&mut self, index: &mut Index) -> Chosen {
        let Wanted { basis, key, .. } = self.wanted;
        let Some(twins) = index.shelves[basis as usize].twins.get_mut(&key) else {
            return index
                .single(basis, key)
                .map_or(Chosen::NOTHING, |serial| self.link_to_sole(serial, &mut index.publishes));
        };
        let chosen = self.link_to_twin(twins, &mut index.publishes);
        twins.charge(&mut index.weight_of_twins);
        chosen
    }

    #[inline(always)]
    pub(super) fn choose_despite_changes(&mut self, index: &mut Index) -> Chosen {
        loop {
            let chosen = self.choose(index);
            let may_be_modified = self.unseen.may_be_modified && !self.wanted.is_fresh();
            if !may_be_modified || self.wanted.may_be_modified || !matches!(chosen.link, Link::Missing(_)) {
                return chosen;
            }
            self.wanted.may_be_modified = true;
            self.history = None;
        }
    }

    /// A stream is read again and again. Its order is followed along each run of offsets.
    #[inline(never)]
    pub(super) fn choose_in_stream(&mut self, index: &mut Index) -> Chosen {
        let Wanted { message, basis, key, body, shape, now, .. } = self.wanted;
        let Some(offset) = offset(message, shape.protocol) else { return self.choose(index) };
        let known = self.contents.links_by_offset.get(&offset).filter(|(own, _)| *own == body);
        let known = known.map(|(_, past)| Chosen { link: past.link_at(now), sole: None });
        let has_twins = index.shelves[basis as usize].twins.contains_key(&key);
        // One that has no twin yet may get one before it is read again.
        let is_worth_keeping = self.run.is_some() && (has_twins || !message.marks.has_id);
        let is_kept = is_worth_keeping && (known.is_some() || take_room(self.room, STREAM_LINK_BYTES));
        if self.run.is_none() {
            return known.unwrap_or_else(|| self.choose(index));
        }
        let chosen = self.choose(index);
        if let Some(mut run) = self.run {
            let assumes = chosen.link.assumes();
            if let Some(publish) = chosen.sole.and_then(|serial| index.publishes.get_mut(serial)) {
                publish.taken.add(run.stop, assumes);
            }
            let publisher = chosen.link.publisher().filter(|_| run.doubt.is_some());
            let publish = match chosen.sole {
                Some(serial) => publisher.and(index.publishes.get(serial)),
                None => publisher.and_then(|publisher| index.publishes.by_id(publisher.id).map(|publish| &*publish)),
            };
            if let Some(publish) = publish {
                run.gone = run.gone.max(Some(publish.earliest - self.blur));
                run.assumes |= assumes;
            }
            run.next = offset.saturating_add(1);
            self.contents.runs.put(run);
        }
        let is_better = |known: &Chosen| known.link.publisher().is_some() && chosen.link.publisher().is_none();
        let chosen = known.filter(is_better).unwrap_or(chosen);
        if is_kept {
            self.contents.links_by_offset.insert(offset, (body, Past { link: chosen.link.clone(), at: now }));
        }
        chosen
    }

    /// A node keeps the latest retained message of each topic, and gives it to a new subscriber past all queues.
    #[cold]
    pub(super) fn choose_retained(&mut self, client: &Client, index: &mut Index) -> Chosen {
        let Wanted { message, basis, key, now, .. } = self.wanted;
        let mut suspects = Suspects::new(now);
        let single = index.single(basis, key).and_then(|serial| index.publishes.get(serial));
        let mut fitting: SmallVec<[&Publish; 4]> = single.filter(|own| self.wanted.accepts(own)).into_iter().collect();
        let mut unlisted_until = None;
        if let Some(twins) = index.shelves[basis as usize].twins.get_mut(&key) {
            let classes = self.wanted.classes(twins);
            let listing = Listing { wanted: &self.wanted, classes: &classes, twins, publishes: &index.publishes };
            unlisted_until = listing.latest(&mut |serial| fitting.extend(index.publishes.get(serial)));
        }
        let is_stored = |publish: &&&Publish| {
            matches!(publish.fate, Fate::Confirmed | Fate::Committed | Fate::Sent | Fate::Stored)
                && publish.client.server == client.server
                && publish.shape.key != 0
                && publish.shape.vhost == self.wanted.shape.vhost
                && publish.latest + SETTLING + self.blur < now
        };
        let replaced_before = fitting.iter().filter(is_stored).map(|publish| publish.earliest - self.blur).max();
        for publish in fitting.iter().filter(|publish| Some(publish.latest) >= replaced_before) {
            suspects.add(publish);
        }
        if unlisted_until.is_some() && unlisted_until >= replaced_before {
            suspects.add_rest();
        }
        suspects.assume(self.unseen.assumptions(message.body_size, replaced_before, self.forgotten_until));
        Chosen { link: suspects.verdict(if fitting.len() == 1 { Link::Unique } else { Link::Order }), sole: None }
    }
}
