//! The bindings of one vhost, as a set that can be read from either end.

use std::collections::BTreeSet;

use super::definitions::Binding;
use crate::model::Name;

#[derive(Debug, Default)]
pub(super) struct Bindings {
    by_source: BTreeSet<Binding>,
    by_destination: BTreeSet<(Name, bool, Binding)>,
    /// Their keys and arguments take this many bytes.
    pub(super) bytes: usize,
}

fn turned(binding: &Binding) -> (Name, bool, Binding) {
    (binding.destination.clone(), binding.to_exchange, binding.clone())
}

impl Bindings {
    pub(super) fn len(&self) -> usize {
        self.by_source.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Binding> {
        self.by_source.iter()
    }

    /// Says whether it is new.
    pub(super) fn insert(&mut self, binding: &Binding) -> bool {
        let is_new = self.by_source.insert(binding.clone());
        if is_new {
            self.by_destination.insert(turned(binding));
            self.bytes += binding.key.len() + binding.arguments.len();
        }
        is_new
    }

    /// Says whether it was there.
    pub(super) fn remove(&mut self, binding: &Binding) -> bool {
        let was_there = self.by_source.remove(binding);
        if was_there {
            self.by_destination.remove(&turned(binding));
            self.bytes -= binding.key.len() + binding.arguments.len();
        }
        was_there
    }

    pub(super) fn from(&self, source: &Name) -> impl Iterator<Item = &Binding> {
        let first = Binding { source: source.clone(), ..Binding::default() };
        self.by_source.range(first..).take_while(move |binding| binding.source == *source)
    }

    pub(super) fn to(&self, destination: &Name, is_exchange: bool) -> impl Iterator<Item = &Binding> {
        let later = self.by_destination.range((destination.clone(), is_exchange, Binding::default())..);
        let bindings = later.map(|(_, _, binding)| binding);
        bindings.take_while(move |binding| binding.destination == *destination && binding.to_exchange == is_exchange)
    }
}
