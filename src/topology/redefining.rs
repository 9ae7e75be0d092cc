//! Brings a vhost into line with a snapshot, and says how far that can be trusted as time goes on.

use std::collections::BTreeSet;

use super::definitions::{Binding, Definitions};
use super::exchange::BUILT_IN;
use super::matching::canonical;
use super::vhost::Vhost;
use crate::model::{Coverage, HashSet, Moment, Name, Table};

impl Vhost {
    /// Takes the definitions of a snapshot that was made up to `ended`. Whatever they change after an earlier snapshot
    /// has changed unseen, at some time between the two.
    pub(super) fn redefine(&mut self, definitions: &Definitions, now: Moment, ended: Moment) {
        self.snapshot_taken_up = Some(now);
        let earlier = self.snapshot_ended.replace(ended).map(|earlier| earlier.min(ended));
        self.policies = definitions.policies.iter().map(|(_, policy)| policy.clone()).collect();
        self.default_queue_type = definitions.default_queue_types.first().map(|(_, kind)| kind.clone());
        self.knows_policies = true;

        let canonical =
            |(_, binding): &(_, Binding)| Binding { arguments: canonical(&binding.arguments), ..binding.clone() };
        let listed: BTreeSet<Binding> = definitions.bindings.iter().map(canonical).collect();
        let known: BTreeSet<Binding> = self.router.bindings().cloned().collect();
        // An export leaves out the bindings of exclusive queues.
        let gone: Vec<&Binding> = known.difference(&listed).filter(|_| definitions.has_all_bindings).collect();
        let new: Vec<&Binding> = listed.difference(&known).collect();
        if let Some(earlier) = earlier {
            for Binding { destination, to_exchange, .. } in gone.iter().chain(&new) {
                let rebindings =
                    if *to_exchange { &mut self.rebindings } else { &mut self.queue(destination).rebindings };
                rebindings.add(earlier, ended);
            }
        }
        for binding in gone {
            self.router.unbind(binding.clone());
        }
        self.router.delete_emptied();

        for (name, kind) in BUILT_IN {
            self.declare_exchange(&name.into(), kind.as_bytes(), Table::default(), false);
        }
        for exchange in &definitions.exchanges {
            self.declare_exchange(&exchange.name, &exchange.kind, Table(&exchange.arguments), exchange.auto_delete);
        }
        self.redefine_queues(definitions, earlier.map_or(Moment::EARLIEST, |_| ended));
        for binding in new {
            self.router.bind(binding.clone());
        }
        self.router.trust_again(Coverage::Export);
    }

    /// A queue that is new is known from `known_from` on.
    fn redefine_queues(&mut self, definitions: &Definitions, known_from: Moment) {
        self.fleeting_queues.clear();
        for listed in &definitions.queues {
            let name = &listed.name;
            self.queue(name).kind = Some(listed.kind.clone()).filter(|kind| !kind.is_empty());
            self.queue(name).effective_policy = listed.effective_policy.clone();
            self.declare_queue(name, Table(&listed.arguments), false, known_from);
            let queue = self.queue(name);
            queue.is_durable = listed.is_durable && !listed.is_exclusive;
            queue.is_misjudged = false;
            let is_followed = queue.owner.is_some() || queue.auto_delete;
            if (listed.is_exclusive || listed.auto_delete) && !is_followed {
                self.fleeting_queues.push(name.clone());
            }
        }
        if definitions.has_all_bindings {
            let listed: HashSet<&Name> = definitions.queues.iter().map(|queue| &queue.name).collect();
            self.router.retain_queues(|name| listed.contains(name));
        }
    }

    /// The snapshot has been made by now, so it leaves out nothing that it could have had.
    pub(crate) fn confirm_snapshot(&mut self, has_all_bindings: bool) {
        if has_all_bindings {
            self.router.cover(Coverage::Whole);
        }
    }

    /// The last snapshot is too old to show that there is no other policy or binding.
    pub(crate) fn outlive_snapshot(&mut self) {
        self.knows_policies = self.given_coverage > Coverage::Wire;
        self.router.cover(self.given_coverage);
    }

    /// A consumer or a connection has ended whose queues are not known, and they may have gone with it.
    pub(super) fn distrust_fleeting_queues(&mut self) {
        for name in std::mem::take(&mut self.fleeting_queues) {
            self.router.distrust_queue(&name);
        }
    }

    /// Gives the moment from which a change on the wire casts doubt on routing. A snapshot from after the change has
    /// shown its result from the start.
    pub(super) fn doubted_from(&self, asked: Moment) -> Moment {
        if self.snapshot_ended.is_some_and(|ended| asked <= ended) {
            self.snapshot_taken_up.map_or(asked, |from| from.min(asked))
        } else {
            asked
        }
    }
}
