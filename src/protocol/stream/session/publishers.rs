//! A connection's publishers, and their entries that wait for a confirm.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::model::{Message, Name, Outcome, Value};
use crate::outcome::{Ending, Receipt, Recorder};
use crate::protocol::session::ConnectionState;
use crate::protocol::stream::wire::command::{OK, words};

struct Publisher {
    stream: Name,
    /// The broker drops an entry of a publisher with a name, unless its id is higher than all that it has stored.
    reference: Option<Name>,
    /// This is the highest id so far, and the flag says whether the broker has told that there is none higher.
    highest: Option<u64>,
    is_highest_known: bool,
    /// The broker drops the entry in hand.
    is_repeating: bool,
}

#[derive(Default)]
pub(super) struct Publishers {
    declared: BTreeMap<u8, Publisher>,
    /// An entry is found by its publisher, its publishing id and its number, as ids may repeat.
    unconfirmed: BTreeMap<(u8, u64, u64), SmallVec<[Receipt; 1]>>,
    last: u64,
    /// The answers to entries up to this number may lie in a gap.
    doubted: u64,
    /// The broker has last told this highest id, for this reference and stream.
    told: Option<(Name, Name, u64)>,
}

impl Publishers {
    pub(super) fn weight(&self) -> usize {
        let weight = |own: &Publisher| {
            size_of::<Publisher>() + own.stream.len() + own.reference.as_ref().map_or(0, |name| name.len())
        };
        self.declared.values().map(weight).sum()
    }

    pub(super) fn declare(&mut self, id: u8, reference: &Name, stream: &Name) {
        let reference = Some(reference.clone()).filter(|name| !name.is_empty());
        let publisher = Publisher {
            stream: stream.clone(),
            reference,
            highest: None,
            is_highest_known: false,
            is_repeating: false,
        };
        self.declared.insert(id, publisher);
        if let Some((reference, stream, highest)) = self.told.take() {
            self.learn_highest(reference, stream, highest);
        }
    }

    /// The broker says 0 where it has stored nothing.
    pub(super) fn learn_highest(&mut self, reference: Name, stream: Name, highest: u64) {
        let mut all = self.declared.values_mut();
        match all.find(|own| own.stream == stream && own.reference.as_ref() == Some(&reference)) {
            Some(publisher) => {
                publisher.highest = publisher.highest.max(Some(highest).filter(|&id| id > 0));
                publisher.is_highest_known = true;
            }
            None => self.told = Some((reference, stream, highest)),
        }
    }

    /// Forgets a publisher, and gives its stream.
    pub(super) fn delete(&mut self, id: u8) -> Option<Name> {
        self.declared.remove(&id).map(|publisher| publisher.stream)
    }

    /// Forgets the publishers of one stream, or all.
    pub(super) fn forget(&mut self, stream: Option<&Name>) {
        self.declared.retain(|_, publisher| stream.is_some_and(|stream| *stream != publisher.stream));
    }

    pub(super) fn publish(
        &mut self,
        mut message: Box<Message>,
        publishing_id: u64,
        begins_entry: bool,
        state: &ConnectionState,
        recorder: &mut Recorder<'_>,
    ) {
        let id = message.channel as u8;
        match self.declared.get_mut(&id) {
            Some(publisher) => publisher.label(&mut message, publishing_id, begins_entry),
            None => message.marks.may_be_dropped = true,
        }
        self.last += u64::from(begins_entry);
        let receipt =
            recorder.unfinished(message, if state.unheard.is_some() { Outcome::Unknown } else { Outcome::Pending });
        self.unconfirmed.entry((id, publishing_id, self.last)).or_default().push(receipt);
        if recorder.is_crowded(self.unconfirmed.len())
            && let Some((_, receipts)) = self.unconfirmed.pop_first()
        {
            receipts.into_iter().for_each(|receipt| recorder.forget(receipt));
        }
    }

    pub(super) fn answer(&mut self, id: u8, publishing_id: u64, code: u16, recorder: &mut Recorder<'_>) {
        let mut alike =
            self.unconfirmed.range((id, publishing_id, 0)..=(id, publishing_id, u64::MAX)).map(|(&key, _)| key);
        let Some(key) = alike.next() else { return };
        let inferred = key.2 <= self.doubted && alike.next().is_some();
        let outcome = if code == OK { Outcome::Confirmed } else { Outcome::Nacked };
        let reason = (code != OK).then(|| words(code).into());
        for receipt in self.unconfirmed.remove(&key).unwrap_or_default() {
            recorder.settle(
                receipt,
                Ending { inferred, reason: reason.clone(), ..Ending::answered(outcome, recorder.moment()) },
            );
        }
        if let Some(publisher) = self.declared.get_mut(&id).filter(|_| code != OK) {
            publisher.highest = None;
            publisher.is_highest_known = false;
        }
    }

    pub(super) fn lose_publishes(&mut self) {
        for publisher in self.declared.values_mut() {
            publisher.is_highest_known = false;
        }
    }

    pub(super) fn lose_answers(&mut self) {
        self.doubted = self.last;
    }

    pub(super) fn abandon(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        for ((.., number), receipts) in std::mem::take(&mut self.unconfirmed) {
            let outcome =
                if number > self.doubted && state.unheard.is_none() { Outcome::Sent } else { Outcome::Unknown };
            receipts.into_iter().for_each(|receipt| recorder.settle(receipt, Ending::unanswered(outcome)));
        }
    }
}

impl Publisher {
    fn label(&mut self, message: &mut Message, publishing_id: u64, begins_entry: bool) {
        message.set_route(b"", &self.stream);
        let Some(reference) = &self.reference else { return };
        if begins_entry {
            self.is_repeating = Some(publishing_id) <= self.highest;
            self.highest = self.highest.max(Some(publishing_id));
        }
        message.add_extra(b"reference", Value::Text(reference));
        message.discarded = self.is_repeating;
        message.marks.may_be_dropped = !self.is_highest_known || publishing_id == 0;
    }
}
