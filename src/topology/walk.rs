//! Follows one publish through the exchanges. It costs what the matching groups cost, whatever their sizes.

use smallvec::{SmallVec, smallvec};

use super::exchange::{Exchange, Group, Rule};
use crate::model::{Coverage, HashMap, HashSet, Name, Routing, Table};

/// What a publish has met on its way. Publishes with equal ways have equal routings.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Way {
    /// These are the versions of the groups whose queues it surely reaches.
    versions: SmallVec<[u64; 2]>,
    complete: bool,
    coverage: Coverage,
    presumed: bool,
    erratic: bool,
    nearest: Option<Name>,
}

pub(super) struct Walk<'a> {
    pub(super) way: Way,
    groups: SmallVec<[&'a Group; 4]>,
    /// Some binding may have taken it, though none need have.
    may_be_routed: bool,
    pub(super) has_read_headers: bool,
}

/// What routing looks at in a publish.
pub(super) struct Envelope<'a> {
    pub(super) exchange: &'a [u8],
    /// The routing key comes first, and then those of `CC` and `BCC`.
    pub(super) keys: &'a [&'a [u8]],
    pub(super) headers: Table<'a>,
    pub(super) is_whole: bool,
}

impl<'a> Walk<'a> {
    /// Behind an exchange that picks by a hash, only an erratic one can tell more. So those branches are left
    /// alone unless the vhost `has_erratic` exchanges.
    pub(super) fn through(exchanges: &'a HashMap<Name, Exchange>, has_erratic: bool, envelope: &Envelope<'a>) -> Self {
        let mut way = Way {
            versions: SmallVec::new(),
            complete: envelope.is_whole,
            coverage: Coverage::Whole,
            presumed: false,
            erratic: false,
            nearest: None,
        };
        let mut groups = SmallVec::<[&Group; 4]>::new();
        let mut may_be_routed = false;
        let mut has_read_headers = false;
        let mut visited = HashSet::default();
        let mut waiting: SmallVec<[(&[u8], bool); 4]> = smallvec![(envelope.exchange, true)];
        while let Some((name, is_sure)) = waiting.pop() {
            if !visited.insert(name) {
                continue;
            }
            let Some(exchange) = exchanges.get(name) else {
                way.complete = false;
                continue;
            };
            let rule = exchange.rule();
            let is_sure = is_sure && rule.follows_keys();
            has_read_headers |= rule == Rule::Headers;
            way.erratic |= rule == Rule::Erratic;
            way.complete &= rule.follows_keys() && !exchange.misjudged;
            way.coverage = way.coverage.min(exchange.coverage);
            let matches = exchange.matches(envelope.keys, envelope.headers);
            if matches.is_empty() {
                way.presumed |= exchange.alternate.is_some() && exchange.coverage == Coverage::Wire;
                waiting.extend(exchange.alternate.as_deref().map(|alternate| (alternate, is_sure)));
                way.nearest = way.nearest.or_else(|| exchange.nearest_key(envelope.keys[0]).cloned());
            }
            for group in matches {
                let is_exact = group.vague == 0 || rule != Rule::Headers;
                let is_sure = is_sure && is_exact;
                way.complete &= is_exact;
                may_be_routed |= !is_sure;
                if is_sure && !group.queues.is_empty() {
                    way.versions.push(group.version);
                    groups.push(group);
                }
                if is_sure || has_erratic {
                    waiting.extend(group.exchanges.keys().map(|next| (&**next, is_sure)));
                }
            }
        }
        Walk { way, groups, may_be_routed, has_read_headers }
    }

    pub(super) fn has_learned_anything(&self) -> bool {
        self.way.complete || self.way.erratic || self.may_be_routed || !self.groups.is_empty()
    }

    pub(super) fn routing(&self) -> Routing {
        let Way { complete, coverage, presumed, erratic, ref nearest, .. } = self.way;
        let mut queues: Vec<Name> = self.groups.iter().flat_map(|group| group.queues.keys().cloned()).collect();
        queues.sort();
        queues.dedup();
        queues.shrink_to_fit();
        Routing { facts: Default::default(), queues, complete, coverage, presumed, erratic, nearest: nearest.clone() }
    }
}

impl Way {
    pub(super) fn weight(&self) -> usize {
        size_of::<Way>() + size_of_val(&self.versions[..])
    }
}
