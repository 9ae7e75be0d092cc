//! One exchange, with its bindings in the order that its type looks them up by.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use smallvec::SmallVec;

use super::definitions::Binding;
use super::matching::HeaderIndex;
use super::trie::Trie;
use crate::model::{Coverage, Name, Table, topic_words};

/// The exchanges that every vhost has and no export lists, with their types.
pub(crate) const BUILT_IN: [(&str, &str); 5] = [
    ("amq.direct", "direct"),
    ("amq.fanout", "fanout"),
    ("amq.topic", "topic"),
    ("amq.headers", "headers"),
    ("amq.match", "headers"),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Rule {
    Direct,
    Fanout,
    Topic,
    Headers,
    /// It picks one binding in a way that the wire does not show.
    OneOf,
    /// As that, and identical messages need not take the same way, or take it in order.
    Erratic,
    #[default]
    Unknown,
}

impl Rule {
    pub(super) fn of(kind: &[u8]) -> Rule {
        match kind {
            b"direct" => Rule::Direct,
            b"fanout" => Rule::Fanout,
            b"topic" => Rule::Topic,
            b"headers" => Rule::Headers,
            b"x-consistent-hash" | b"x-modulus-hash" => Rule::OneOf,
            b"x-random" | b"x-local-random" | b"x-delayed-message" => Rule::Erratic,
            _ => Rule::Unknown,
        }
    }

    pub(super) fn follows_keys(self) -> bool {
        !matches!(self, Rule::OneOf | Rule::Erratic | Rule::Unknown)
    }

    pub(super) fn built_in(exchange: &[u8]) -> Rule {
        BUILT_IN
            .iter()
            .find(|(name, _)| name.as_bytes() == exchange)
            .map_or(Rule::Unknown, |(_, kind)| Rule::of(kind.as_bytes()))
    }
}

/// The bindings that match the same messages, however many they are.
#[derive(Debug, Default)]
pub(super) struct Group {
    /// No other group of the vhost, and no other state of this one, has had this number.
    pub(super) version: u64,
    /// Each destination has its number of bindings.
    pub(super) queues: BTreeMap<Name, usize>,
    pub(super) exchanges: BTreeMap<Name, usize>,
    /// So many of the bindings have arguments that are known only by name.
    pub(super) vague: usize,
}

impl Group {
    fn destinations(&mut self, binding: &Binding) -> &mut BTreeMap<Name, usize> {
        if binding.to_exchange { &mut self.exchanges } else { &mut self.queues }
    }
}

#[derive(Debug, Default)]
pub(super) struct Exchange {
    rule: Rule,
    pub(super) alternate: Option<Name>,
    pub(super) auto_delete: bool,
    pub(super) coverage: Coverage,
    /// A delivery has shown that it has bindings that were not seen.
    pub(super) misjudged: bool,
    /// Each is found by what the rule looks at: the key, the arguments or nothing.
    groups: BTreeMap<Name, Group>,
    patterns: Trie,
    arguments: HeaderIndex,
}

impl Exchange {
    pub(super) fn new(rule: Rule) -> Exchange {
        Exchange { rule, ..Exchange::default() }
    }

    pub(super) fn rule(&self) -> Rule {
        self.rule
    }

    pub(super) fn has_bindings(&self) -> bool {
        !self.groups.is_empty()
    }

    pub(super) fn index_entries(&self) -> usize {
        self.patterns.len() + self.arguments.len()
    }

    fn selector(&self, binding: &Binding) -> Name {
        match self.rule {
            Rule::Direct | Rule::Topic | Rule::Unknown => binding.key.clone(),
            Rule::Headers => binding.arguments.clone(),
            Rule::Fanout | Rule::OneOf | Rule::Erratic => Name::default(),
        }
    }

    fn is_pattern(&self, selector: &[u8]) -> bool {
        matches!(self.rule, Rule::Topic | Rule::Unknown)
            && topic_words(selector).iter().any(|&word| word == b"*" || word == b"#")
    }

    /// The binding must be new.
    pub(super) fn add(&mut self, binding: &Binding, version: u64) {
        let selector = self.selector(binding);
        if !self.groups.contains_key(&selector) {
            if self.rule == Rule::Headers {
                self.arguments.insert(&selector);
            } else if self.is_pattern(&selector) {
                self.patterns.insert(&selector);
            }
        }
        let group = self.groups.entry(selector).or_default();
        group.version = version;
        group.vague += usize::from(binding.is_vague);
        *group.destinations(binding).entry(binding.destination.clone()).or_default() += 1;
    }

    /// The binding must have been added.
    pub(super) fn remove(&mut self, binding: &Binding, version: u64) {
        let selector = self.selector(binding);
        let Some(group) = self.groups.get_mut(&selector) else { return };
        group.version = version;
        group.vague -= usize::from(binding.is_vague);
        let destinations = group.destinations(binding);
        match destinations.get_mut(&binding.destination) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(destinations.remove(&binding.destination)),
        }
        if group.queues.is_empty() && group.exchanges.is_empty() {
            self.groups.remove(&selector);
            if self.rule == Rule::Headers {
                self.arguments.remove(&selector);
            } else if self.is_pattern(&selector) {
                self.patterns.remove(&selector);
            }
        }
    }

    pub(super) fn matches(&self, keys: &[&[u8]], headers: Table<'_>) -> SmallVec<[&Group; 4]> {
        let group = |selector: &Name| self.groups.get(selector);
        match self.rule {
            Rule::Direct | Rule::Topic | Rule::Unknown => {
                let exact = keys.iter().filter_map(|key| self.groups.get(*key));
                exact.chain(keys.iter().flat_map(|key| self.patterns.matches(key)).filter_map(group)).collect()
            }
            Rule::Headers => self.arguments.matches(headers).into_iter().filter_map(group).collect(),
            Rule::Fanout | Rule::OneOf | Rule::Erratic => self.groups.values().collect(),
        }
    }

    /// Gives the last of the binding keys that begin most like this key.
    pub(super) fn nearest_key(&self, key: &[u8]) -> Option<&Name> {
        if !matches!(self.rule, Rule::Direct | Rule::Topic) {
            return None;
        }
        let last_until = |end: &[u8]| self.groups.range::<[u8], _>((Unbounded, Included(end))).next_back();
        let next = self.groups.range::<[u8], _>((Excluded(key), Unbounded)).next();
        let likeness = |(other, _): (&Name, _)| other.iter().zip(key).take_while(|(a, b)| a == b).count();
        let shared = last_until(key).into_iter().chain(next).map(likeness).max()?;
        last_until(&[&key[..shared], &[u8::MAX; 255]].concat()).map(|(nearest, _)| nearest)
    }
}
