//! Exchanges and bindings of one vhost: which queues a publish reaches.

use std::sync::Arc;

use smallvec::SmallVec;

use super::bindings::Bindings;
use super::definitions::Binding;
use super::exchange::{Exchange, Rule};
use super::matching::canonical;
use super::walk::{Envelope, Walk, Way};
use crate::model::{Coverage, HashMap, HashSet, Message, Name, Routing};

const CACHED_ROUTES: usize = 1 << 14;
const CACHED_ROUTE_BYTES: usize = 64;
/// So many bytes of keys and arguments, or so many entries of an index, count as one more binding.
const BYTES_PER_ENTRY: usize = 512;
const INDEX_ENTRIES_PER_ENTRY: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct Router {
    exchanges: HashMap<Name, Exchange>,
    /// Their arguments are canonical, and each is in its source.
    bindings: Bindings,
    index_entries: usize,
    /// This counts the changes to bindings.
    version: u64,
    has_erratic: bool,
    queues: HashSet<Name>,
    /// Queues whose present bindings are distrusted already.
    distrusted: HashSet<Name>,
    /// These auto-delete exchanges have lost their last binding.
    emptied: Vec<Name>,
    /// These routings hold for an exchange and a key, until anything changes.
    by_route: HashMap<u64, Option<Arc<Routing>>>,
    /// These always hold. They let publishes with different keys share one list of queues.
    by_way: HashMap<Way, Arc<Routing>>,
    /// The two caches have grown by this many bytes since that was last asked.
    pub(super) newly_cached_bytes: usize,
    pub(crate) coverage: Coverage,
}

impl Router {
    pub(crate) fn entries(&self) -> usize {
        let extra = self.bindings.bytes / BYTES_PER_ENTRY + self.index_entries / INDEX_ENTRIES_PER_ENTRY;
        self.exchanges.len() + self.bindings.len() + extra
    }

    fn invalidate(&mut self) {
        if !self.by_route.is_empty() {
            self.by_route = HashMap::default();
        }
    }

    pub(super) fn drop_caches(&mut self) {
        self.invalidate();
        self.by_way = HashMap::default();
    }

    pub(crate) fn declare_exchange(&mut self, name: &Name, kind: &[u8], alternate: Option<Name>, auto_delete: bool) {
        let rule = Rule::of(kind);
        if self.exchanges.get(name).is_none_or(|known| known.rule() != rule) {
            self.index_anew(name, rule);
        }
        let Some(exchange) = self.exchanges.get_mut(name) else { return };
        exchange.auto_delete = auto_delete;
        if exchange.alternate != alternate || exchange.coverage != self.coverage {
            exchange.alternate = alternate;
            exchange.coverage = self.coverage;
            self.invalidate();
        }
    }

    /// An exchange's bindings can be seen before its type.
    fn index_anew(&mut self, name: &Name, rule: Rule) {
        self.invalidate();
        self.has_erratic |= rule == Rule::Erratic;
        let mut exchange = Exchange::new(rule);
        for binding in self.bindings.from(name) {
            self.version += 1;
            exchange.add(binding, self.version);
        }
        self.index_entries += exchange.index_entries();
        if let Some(old) = self.exchanges.remove(name) {
            self.index_entries -= old.index_entries();
            exchange.misjudged = old.misjudged;
        }
        self.exchanges.insert(name.clone(), exchange);
    }

    pub(crate) fn declare_queue(&mut self, name: &Name) {
        self.distrusted.remove(name);
        if self.queues.insert(name.clone()) {
            self.by_route.remove(&Message::route_of(b"", name));
        }
    }

    pub(super) fn bindings(&self) -> impl Iterator<Item = &Binding> {
        self.bindings.iter()
    }

    /// Says how completely the bindings of all exchanges whose type is known are known from now on.
    pub(super) fn cover(&mut self, coverage: Coverage) {
        self.coverage = coverage;
        for exchange in self.exchanges.values_mut().filter(|exchange| exchange.rule() != Rule::Unknown) {
            exchange.coverage = coverage;
        }
        self.drop_caches();
    }

    /// The bindings have just been read from the broker, so earlier contradictions no longer count.
    pub(super) fn trust_again(&mut self, coverage: Coverage) {
        self.distrusted.clear();
        for exchange in self.exchanges.values_mut() {
            exchange.misjudged = false;
        }
        self.cover(coverage);
    }

    pub(super) fn is_bound(&self, queue: &Name) -> bool {
        self.bindings.to(queue, false).next().is_some()
    }

    /// It is no longer known whether the other queues exist.
    pub(super) fn retain_queues(&mut self, is_kept: impl Fn(&Name) -> bool) {
        self.queues.retain(&is_kept);
        self.distrusted.retain(&is_kept);
        self.invalidate();
    }

    pub(crate) fn delete(&mut self, name: &Name, is_exchange: bool) {
        self.distrusted.remove(name);
        let mut bindings: Vec<Binding> = self.bindings.to(name, is_exchange).cloned().collect();
        if is_exchange {
            bindings.extend(self.bindings.from(name).cloned());
        }
        for binding in &bindings {
            self.remove(binding);
        }
        if !is_exchange {
            self.forget_queue(name);
        } else if let Some(gone) = self.exchanges.remove(name) {
            self.index_entries -= gone.index_entries();
            self.invalidate();
        }
    }

    fn forget_queue(&mut self, name: &Name) {
        if self.queues.remove(name) {
            self.by_route.remove(&Message::route_of(b"", name));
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

    pub(crate) fn bind(&mut self, mut binding: Binding) {
        self.distrusted.remove(&binding.destination);
        binding.arguments = canonical(&binding.arguments);
        if self.bindings.insert(&binding) {
            self.change(&binding.source, |exchange, version| exchange.add(&binding, version));
        }
    }

    pub(crate) fn unbind(&mut self, mut binding: Binding) {
        binding.arguments = canonical(&binding.arguments);
        self.remove(&binding);
    }

    fn remove(&mut self, binding: &Binding) {
        if self.bindings.remove(binding) {
            let exchange = self.change(&binding.source, |exchange, version| exchange.remove(binding, version));
            if exchange.auto_delete && !exchange.has_bindings() {
                self.emptied.push(binding.source.clone());
            }
        }
    }

    /// Lets `change` work on an exchange's bindings, with a new version.
    fn change(&mut self, name: &Name, change: impl FnOnce(&mut Exchange, u64)) -> &Exchange {
        self.invalidate();
        self.version += 1;
        let exchange = self.exchanges.entry(name.clone()).or_insert_with(|| Exchange::new(Rule::built_in(name)));
        self.index_entries -= exchange.index_entries();
        change(exchange, self.version);
        self.index_entries += exchange.index_entries();
        exchange
    }

    /// Says whether this exchange is known to route by keys or headers.
    pub(crate) fn follows_keys(&self, exchange: &[u8]) -> bool {
        self.exchanges.get(exchange).is_some_and(|known| known.rule().follows_keys())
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
        let sources: Vec<Name> = self.bindings.to(name, false).map(|binding| binding.source.clone()).collect();
        for source in sources {
            self.distrust(&source);
        }
        self.forget_queue(name);
    }

    /// `None` where nothing is known.
    #[inline]
    pub(crate) fn route(&mut self, message: &Message) -> Option<Arc<Routing>> {
        let has_copies = message.marks.has_cc || message.marks.has_bcc;
        match self.by_route.get(&message.route) {
            Some(known) if !has_copies => known.clone(),
            _ => self.route_anew(message, has_copies),
        }
    }

    fn route_anew(&mut self, message: &Message, has_copies: bool) -> Option<Arc<Routing>> {
        let keys: SmallVec<[&[u8]; 2]> = message.routing_key().map(|_| message.routing_keys().collect())?;
        let envelope = Envelope {
            exchange: message.exchange()?,
            keys: &keys,
            headers: message.properties().headers(),
            is_whole: message.known_properties().is_some(),
        };
        let mut may_be_cached = envelope.is_whole && !has_copies;
        let routing = if envelope.exchange.is_empty() {
            let routing = self.by_default_exchange(&envelope);
            self.newly_cached_bytes += routing.weight();
            Some(Arc::new(routing))
        } else {
            let walk = Walk::through(&self.exchanges, self.has_erratic, &envelope);
            may_be_cached &= !walk.has_read_headers;
            if !walk.has_learned_anything() {
                None
            } else if let Some(known) = self.by_way.get(&walk.way) {
                Some(known.clone())
            } else {
                let routing = Arc::new(walk.routing());
                self.newly_cached_bytes += walk.way.weight() + routing.weight();
                self.by_way.insert(walk.way, routing.clone());
                Some(routing)
            }
        };
        if may_be_cached {
            if self.by_route.len() == CACHED_ROUTES {
                self.by_route.clear();
            }
            self.newly_cached_bytes += CACHED_ROUTE_BYTES;
            self.by_route.insert(message.route, routing.clone());
        }
        routing
    }

    fn by_default_exchange(&self, envelope: &Envelope<'_>) -> Routing {
        let mut queues: Vec<Name> = envelope.keys.iter().filter_map(|key| self.queues.get(*key).cloned()).collect();
        // Even definitions leave out exclusive queues.
        let complete = envelope.is_whole && queues.len() == envelope.keys.len();
        queues.sort();
        queues.dedup();
        Routing { queues, complete, coverage: Coverage::Whole, ..Routing::default() }
    }
}
