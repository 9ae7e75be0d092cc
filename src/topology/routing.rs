//! Exchanges and bindings of one vhost: which queues a publish reaches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::definitions::Binding;
use super::matching::{headers_match, same_entries};
use crate::model::rabbitmq::DIRECT_REPLY_TO;
use crate::model::{Coverage, HashMap, HashSet, Message, Name, Routing, Table, topic_matches};

/// The exchanges that every vhost has and no export lists, with their types.
pub(crate) const BUILT_IN: [(&str, &str); 5] = [
    ("amq.direct", "direct"),
    ("amq.fanout", "fanout"),
    ("amq.topic", "topic"),
    ("amq.headers", "headers"),
    ("amq.match", "headers"),
];
const CACHED_ROUTES: usize = 1 << 14;
/// How many binding keys are compared with a key that matched none.
const COMPARED_KEYS: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Rule {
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
    fn of(kind: &[u8]) -> Rule {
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

    fn follows_keys(self) -> bool {
        !matches!(self, Rule::OneOf | Rule::Erratic | Rule::Unknown)
    }

    fn built_in(exchange: &[u8]) -> Rule {
        BUILT_IN
            .iter()
            .find(|(name, _)| name.as_bytes() == exchange)
            .map_or(Rule::Unknown, |(_, kind)| Rule::of(kind.as_bytes()))
    }
}

#[derive(Debug, Default)]
struct Exchange {
    rule: Rule,
    alternate: Option<Name>,
    auto_delete: bool,
    /// These are sorted by key.
    bindings: BTreeMap<Name, Vec<Binding>>,
    wildcard_keys: BTreeSet<Name>,
    coverage: Coverage,
    /// A delivery has shown that it has bindings that were not seen.
    misjudged: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Router {
    exchanges: HashMap<Name, Exchange>,
    by_destination: HashMap<(Name, bool), Vec<Binding>>,
    queues: HashSet<Name>,
    /// Queues whose present bindings are distrusted already.
    distrusted: HashSet<Name>,
    /// These auto-delete exchanges have lost their last binding.
    emptied: Vec<Name>,
    cache: HashMap<u64, Option<Arc<Routing>>>,
    pub(crate) coverage: Coverage,
    pub(crate) bindings: usize,
}

impl Router {
    pub(crate) fn entries(&self) -> usize {
        self.exchanges.len() + self.bindings
    }

    fn change(&mut self, name: &Name) -> &mut Exchange {
        self.invalidate();

        self.exchanges
            .entry(name.clone())
            .or_insert_with(|| Exchange { rule: Rule::built_in(name), ..Exchange::default() })
    }

    fn invalidate(&mut self) {
        if !self.cache.is_empty() {
            self.cache = HashMap::default();
        }
    }

    pub(crate) fn declare_exchange(&mut self, name: &Name, kind: &[u8], alternate: Option<Name>, auto_delete: bool) {
        let coverage = self.coverage;
        let exchange = self.change(name);
        exchange.rule = Rule::of(kind);
        exchange.alternate = alternate;
        exchange.coverage = coverage;
        exchange.auto_delete = auto_delete;
    }

    pub(crate) fn declare_queue(&mut self, name: &Name) {
        self.distrusted.remove(name);
        if self.queues.insert(name.clone()) {
            self.cache.remove(&Message::route_of(b"", name));
        }
    }

    pub(crate) fn delete(&mut self, name: &Name, is_exchange: bool) {
        self.invalidate();
        self.distrusted.remove(name);
        let mut bindings = self.by_destination.remove(&(name.clone(), is_exchange)).unwrap_or_default();
        if is_exchange {
            bindings.extend(self.exchanges.get(name).iter().flat_map(|gone| gone.bindings.values().flatten().cloned()));
        }
        for binding in &bindings {
            self.unbind(binding);
        }
        if is_exchange {
            self.exchanges.remove(name);
        } else {
            self.queues.remove(name);
        }
    }

    /// Deletes the auto-delete exchanges that have lost their last binding. Says whether there were any.
    pub(crate) fn delete_emptied(&mut self) -> bool {
        let has_any = !self.emptied.is_empty();
        while let Some(name) = self.emptied.pop() {
            self.delete(&name, true);
        }
        has_any
    }

    pub(crate) fn bind(&mut self, binding: Binding) {
        self.distrusted.remove(&binding.destination);
        let exchange = self.change(&binding.source);
        if binding.key.split(|&byte| byte == b'.').any(|word| word == b"*" || word == b"#") {
            exchange.wildcard_keys.insert(binding.key.clone());
        }
        let same_key = exchange.bindings.entry(binding.key.clone()).or_default();
        if !same_key.contains(&binding) {
            same_key.push(binding.clone());
            self.by_destination.entry((binding.destination.clone(), binding.to_exchange)).or_default().push(binding);
            self.bindings += 1;
        }
    }

    pub(crate) fn unbind(&mut self, binding: &Binding) {
        let is_other = |other: &Binding| {
            (&other.source, &other.destination, other.to_exchange, &other.key)
                != (&binding.source, &binding.destination, binding.to_exchange, &binding.key)
                || !same_entries(Table(&other.arguments), Table(&binding.arguments))
        };
        let exchange = self.change(&binding.source);
        let Some(same_key) = exchange.bindings.get_mut(&binding.key) else { return };
        let before = same_key.len();
        same_key.retain(is_other);
        let removed = before - same_key.len();
        if same_key.is_empty() {
            exchange.bindings.remove(&binding.key);
            exchange.wildcard_keys.remove(&binding.key);
        }
        if removed > 0 && exchange.auto_delete && exchange.bindings.is_empty() {
            self.emptied.push(binding.source.clone());
        }
        self.bindings -= removed;
        if let Some(own) = self.by_destination.get_mut(&(binding.destination.clone(), binding.to_exchange)) {
            own.retain(is_other);
        }
    }

    /// Says whether this exchange is known to route by keys or headers.
    pub(crate) fn follows_keys(&self, exchange: &[u8]) -> bool {
        self.exchanges.get(exchange).is_some_and(|known| known.rule.follows_keys())
    }

    pub(crate) fn distrust(&mut self, exchange: &[u8]) {
        if self.exchanges.get_mut(exchange).is_some_and(|known| !std::mem::replace(&mut known.misjudged, true)) {
            self.invalidate();
        }
    }

    /// The queue may have gone, with its bindings.
    pub(crate) fn distrust_queue(&mut self, name: &Name) {
        if !self.distrusted.insert(name.clone()) {
            return;
        }
        let bound = self.by_destination.get(&(name.clone(), false)).cloned().unwrap_or_default();
        bound.iter().for_each(|binding| self.distrust(&binding.source));
        if self.queues.remove(name) {
            self.invalidate();
        }
    }

    /// `None` where nothing is known.
    pub(crate) fn route(&mut self, message: &Message) -> Option<Arc<Routing>> {
        let has_copies = message.marks.has_cc || message.marks.has_bcc;
        if let Some(known) = self.cache.get(&message.route).filter(|_| !has_copies) {
            return known.clone();
        }
        let (exchange, headers) = (message.exchange()?, message.properties().headers());
        let keys = message.routing_key().map(|_| message.routing_keys().collect())?;
        let routing =
            Routing { complete: message.known_properties().is_some(), coverage: Coverage::Whole, ..Routing::default() };
        let mut walk = Walk { router: self, keys, headers, routing, visited: HashSet::default(), read_headers: false };
        walk.start(exchange);
        let Walk { mut routing, read_headers, .. } = walk;
        for queues in [&mut routing.queues, &mut routing.possible] {
            queues.sort();
            queues.dedup();
        }
        let is_informative =
            routing.complete || routing.erratic || !routing.queues.is_empty() || !routing.possible.is_empty();
        let routing = is_informative.then(|| Arc::new(routing));
        if !has_copies && !read_headers && message.known_properties().is_some() {
            if self.cache.len() == CACHED_ROUTES {
                self.cache.clear();
            }
            self.cache.insert(message.route, routing.clone());
        }
        routing
    }
}

/// One publish on its way through the exchanges.
struct Walk<'a> {
    router: &'a Router,
    keys: Vec<&'a [u8]>,
    headers: Table<'a>,
    routing: Routing,
    visited: HashSet<&'a [u8]>,
    read_headers: bool,
}

impl<'a> Walk<'a> {
    fn start(&mut self, first: &'a [u8]) {
        if first.is_empty() {
            return self.default_exchange();
        }
        let mut waiting = vec![(first, true)];
        while let Some((name, is_sure)) = waiting.pop() {
            if !self.visited.insert(name) {
                continue;
            }
            let Some(exchange) = self.router.exchanges.get(name) else {
                self.routing.complete = false;
                continue;
            };
            let follows_keys = exchange.rule.follows_keys();
            self.routing.erratic |= exchange.rule == Rule::Erratic;
            self.routing.complete &= follows_keys && !exchange.misjudged;
            self.routing.coverage = self.routing.coverage.min(exchange.coverage);
            let (matches, is_sure) = (self.matches(exchange), is_sure && follows_keys);
            if matches.is_empty() {
                self.routing.presumed |= exchange.alternate.is_some() && exchange.coverage == Coverage::Wire;
                waiting.extend(exchange.alternate.as_deref().map(|alternate| (alternate, is_sure)));
                self.routing.nearest = self.routing.nearest.take().or_else(|| nearest_key(exchange, self.keys[0]));
            }
            for Binding { destination, to_exchange, is_vague, .. } in matches {
                let is_exact = !is_vague || exchange.rule != Rule::Headers;
                let is_sure = is_sure && is_exact;
                self.routing.complete &= is_exact;
                match (to_exchange, is_sure) {
                    (true, _) => waiting.push((destination, is_sure)),
                    (false, true) => self.routing.queues.push(destination.clone()),
                    (false, false) => self.routing.possible.push(destination.clone()),
                }
            }
        }
    }

    fn default_exchange(&mut self) {
        for key in &self.keys {
            match self.router.queues.get(*key) {
                Some(queue) => self.routing.queues.push(queue.clone()),
                None => {
                    // Even definitions leave out exclusive queues.
                    self.routing.complete = false;
                    self.routing
                        .possible
                        .push(if key.starts_with(DIRECT_REPLY_TO) { DIRECT_REPLY_TO } else { *key }.into());
                }
            }
        }
    }

    fn matches(&mut self, exchange: &'a Exchange) -> Vec<&'a Binding> {
        let under = |key: &[u8]| exchange.bindings.get(key).into_iter().flatten();
        let (all, exact) = (exchange.bindings.values().flatten(), self.keys.iter().flat_map(|key| under(key)));
        match exchange.rule {
            Rule::Direct => exact.collect(),
            Rule::Topic | Rule::Unknown => {
                let fits = |pattern: &&Name| self.keys.iter().any(|key| topic_matches(pattern, key));
                exact.chain(exchange.wildcard_keys.iter().filter(fits).flat_map(|pattern| under(pattern))).collect()
            }
            Rule::Fanout | Rule::OneOf | Rule::Erratic => all.collect(),
            Rule::Headers => {
                self.read_headers = true;
                all.filter(|binding| headers_match(Table(&binding.arguments), self.headers)).collect()
            }
        }
    }
}

fn nearest_key(exchange: &Exchange, key: &[u8]) -> Option<Name> {
    let likeness = |other: &&Name| other.iter().zip(key).take_while(|(a, b)| a == b).count();
    let keys = exchange.bindings.keys().take(COMPARED_KEYS);
    keys.max_by_key(likeness).filter(|_| matches!(exchange.rule, Rule::Direct | Rule::Topic)).cloned()
}
