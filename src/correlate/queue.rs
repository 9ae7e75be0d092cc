//! What the wire has shown about the contents of one queue.

use std::collections::VecDeque;

use super::RACE;
use super::line::Turn;
use super::suspects::Past;
use crate::model::{HashMap, Kind, Link, MILLISECOND, Message, Moment, Name, Nanos, SECOND, Table};
use crate::topology::InForce;

/// How long a message that has left the queue may take to reach the wire.
const IN_FLIGHT: Nanos = SECOND;
/// Longer limits are not followed message by message.
const LONGEST_FOLLOWED_LIMIT: i64 = 100_000;
const KEPT_REBINDINGS: usize = 32;

#[derive(Debug)]
pub(super) struct Queue {
    /// Unique in the run, and kept when the queue is deleted and declared again.
    pub(super) id: u32,
    /// Its `x-queue-type`, if that is known.
    pub(super) kind: Option<Name>,
    /// From then on its bindings are taken to be known.
    pub(super) declared_at: Moment,
    /// All that it holds was published after this.
    pub(super) empty_at: Option<Moment>,
    /// It gets messages whose publishes are not captured.
    pub(super) fed_unseen: bool,
    /// So many messages, published before that moment, are ahead of all later ones.
    pub(super) backlog: Option<(u64, Moment)>,
    /// Consumers are served strictly by turns, from one list.
    pub(super) is_plain: bool,
    /// It got a message that its known bindings do not explain.
    pub(super) is_misjudged: bool,
    pub(super) purged_at: Moment,
    pub(super) has_consumers: bool,
    /// Its first consumer has no prefetch limit.
    pub(super) is_unthrottled: bool,
    has_delivered: bool,
    pub(super) auto_delete: bool,
    pub(super) consumers: usize,
    pub(super) rebindings: Rebindings,
    /// For a stream: the offset up to which it has been read without a break, and the links found on the way.
    pub(super) next_offset: i64,
    pub(super) links_by_offset: HashMap<i64, Past>,
    /// The broker deletes it when it has not been used for so long.
    pub(super) expires: Option<Nanos>,
    /// `None` if it may have users that the capture does not show.
    pub(super) used_at: Option<Moment>,
    /// A publish that it refuses still goes to its dead-letter exchange.
    dead_letters_refusals: bool,
    only_reader: Option<u64>,
    is_shared: bool,
    gone_before: Moment,
    doubt_before: Moment,
    /// A `gone_before` that holds once deliveries in flight at the second moment have been seen.
    leaving: Option<(Moment, Moment)>,
    time_to_live: Option<Nanos>,
    max_length: Option<usize>,
    /// It drops messages by a measure that is not followed.
    leaks: bool,
    /// When the latest `max_length` messages were sent and placed.
    arrivals: VecDeque<(Moment, Moment)>,
}

/// When bindings changed: from each request to its answer.
#[derive(Debug, Default)]
pub(super) struct Rebindings(VecDeque<(Moment, Moment)>);

impl Rebindings {
    pub(super) fn note(&mut self, asked: Moment, answered: Moment) {
        if self.0.len() == KEPT_REBINDINGS
            && let Some((first_asked, _)) = self.0.pop_front()
        {
            self.0[0].0 = first_asked;
        }
        self.0.push_back((asked, answered));
    }

    pub(super) fn during(&self, from: Moment, to: Moment) -> bool {
        self.0.iter().rev().take_while(|&&(_, answered)| answered >= from).any(|&(asked, _)| asked <= to)
    }
}

impl Queue {
    pub(super) fn new(id: u32) -> Queue {
        Queue {
            id,
            declared_at: Moment::NEVER,
            empty_at: None,
            fed_unseen: false,
            backlog: None,
            is_plain: true,
            is_misjudged: false,
            purged_at: Moment::EARLIEST,
            has_consumers: false,
            is_unthrottled: false,
            has_delivered: false,
            auto_delete: false,
            consumers: 0,
            rebindings: Rebindings::default(),
            next_offset: 0,
            links_by_offset: HashMap::default(),
            kind: None,
            expires: None,
            used_at: None,
            dead_letters_refusals: false,
            only_reader: None,
            is_shared: false,
            gone_before: Moment::EARLIEST,
            doubt_before: Moment::EARLIEST,
            leaving: None,
            time_to_live: None,
            max_length: None,
            leaks: false,
            arrivals: VecDeque::new(),
        }
    }

    pub(super) fn configure(&mut self, arguments: Table<'_>, policies: &InForce) {
        // Where both set a limit, the lower one holds.
        let limit =
            |name: &str| [arguments.integer(name.as_bytes()), policies.limit(&name[2..])].into_iter().flatten().min();
        let overflow = match (arguments.text(b"x-overflow"), policies.text("overflow")) {
            (own, by_policy) if self.kind.as_deref() == Some(b"quorum") => by_policy.or(own),
            (own, by_policy) => own.or(by_policy),
        };
        let is_vague = policies.is_in_doubt("overflow");
        let drops = is_vague || overflow.is_none_or(|how| how == b"drop-head");
        self.dead_letters_refusals = is_vague || overflow == Some(b"reject-publish-dlx");
        self.expires = limit("x-expires").map(|millis| millis.saturating_mul(MILLISECOND));
        let max_length = limit("x-max-length").filter(|_| drops);
        self.time_to_live = limit("x-message-ttl").map(|millis| millis.saturating_mul(MILLISECOND));
        self.max_length =
            max_length.filter(|length| (1..=LONGEST_FOLLOWED_LIMIT).contains(length)).map(|length| length as usize);
        self.is_plain &=
            arguments.get(b"x-single-active-consumer").is_none() && arguments.get(b"x-max-priority").is_none();

        self.leaks = (drops && limit("x-max-length-bytes").is_some())
            || (max_length.is_some()
                && (self.max_length.is_none() || !self.is_plain || is_vague || policies.is_in_doubt("max-length")))
            || policies.is_in_doubt("message-ttl");
        if self.leaks {
            (self.time_to_live, self.max_length) = (None, None);
        }
    }

    /// Whether a publish that it refuses is known to go nowhere.
    pub(super) fn discards_refusals(&self) -> bool {
        self.declared_at != Moment::NEVER && !self.dead_letters_refusals
    }

    pub(super) fn note_use(&mut self, now: Moment) {
        self.used_at = self.used_at.map(|earlier| earlier.max(now));
    }

    pub(super) fn may_have_expired(&self, now: Moment) -> bool {
        self.consumers == 0 && self.expires.zip(self.used_at).is_some_and(|(span, used_at)| now - used_at >= span)
    }

    pub(super) fn is_bounded(&self) -> bool {
        self.max_length.is_some()
    }

    /// A message enters a queue that drops its oldest when full.
    pub(super) fn arrive(&mut self, sent: Moment, placed: Moment) {
        self.arrivals.push_back((sent, placed));
        while self.max_length.is_some_and(|length| self.arrivals.len() > length) {
            let Some((_, dropped_placed)) = self.arrivals.pop_front() else { break };
            self.doubt_before = self.doubt_before.max(dropped_placed);
            self.lose_before(self.arrivals[0].0, placed);
        }
    }

    /// At `at`, nothing that was placed before `moment` is left.
    pub(super) fn drain_before(&mut self, moment: Moment, at: Moment) {
        self.empty_at = self.empty_at.max(Some(moment));
        self.backlog.take_if(|(_, counted_at)| *counted_at <= moment);
        self.lose_before(moment, at);
    }

    fn lose_before(&mut self, moment: Moment, at: Moment) {
        self.catch_up(at);
        if self.has_consumers {
            self.leaving.get_or_insert((moment, at));
        } else {
            self.gone_before = self.gone_before.max(moment);
        }
    }

    fn catch_up(&mut self, now: Moment) {
        if let Some((moment, _)) = self.leaving.take_if(|(_, at)| now - *at > IN_FLIGHT) {
            self.gone_before = self.gone_before.max(moment);
        }
    }

    /// It was emptied, or found empty, at some time between a request and its answer.
    pub(super) fn empty(&mut self, asked: Moment, answered: Moment, by_force: bool) {
        self.drain_before(asked, answered);
        if by_force {
            self.doubt_before = self.doubt_before.max(answered);
            self.purged_at = answered;
            self.arrivals.clear();
        }
    }

    /// What was sent before this may have left unseen.
    pub(super) fn doubt(&mut self, moment: Moment) {
        self.doubt_before = self.doubt_before.max(moment);
    }

    pub(super) fn has_readers(&self) -> bool {
        self.only_reader.is_some()
    }

    /// Whether the delivery in hand, or the next, is the first to such a consumer from a queue of unknown depth.
    pub(super) fn awaits_burst(&self) -> bool {
        self.is_unthrottled && self.empty_at.is_none() && !self.has_delivered
    }

    /// Gives the queue's id.
    pub(super) fn begin_delivery(&mut self, message: &Message, channel: u64, now: Moment) -> u32 {
        self.is_shared |= *self.only_reader.get_or_insert(channel) != channel;
        self.has_consumers |= message.kind == Kind::Deliver;
        self.note_use(now);
        self.is_plain &= !message.marks.from_stream;
        // A consumer that had been waiting shows that there was no backlog from before the capture. An
        // older publish that was captured may have gone elsewhere, or the broker may just be slow.
        let is_only_consumer = !self.is_shared && self.consumers <= 1;
        if message.to_idle_consumer && self.empty_at.is_none() && is_only_consumer && self.is_plain {
            let recently = now - 10 * RACE;
            (self.empty_at, self.backlog) = (Some(recently), None);
            self.doubt(recently);
        }
        self.id
    }

    pub(super) fn end_delivery(&mut self, message: &Message, now: Moment) {
        self.has_delivered = true;
        if message.marks.from_stream || message.redelivered == Some(true) {
            return;
        }
        match &mut self.backlog {
            Some((left @ 2.., _)) => *left -= 1,
            &mut Some((_, counted_at)) => self.drain_before(counted_at - RACE, now),
            None => self.fed_unseen |= self.empty_at.is_some() && matches!(message.link, Link::Missing(_)),
        }
        self.backlog.take_if(|_| self.empty_at.is_some());
        if message.message_count == Some(0) {
            self.drain_before(now - RACE, now);
        }
    }

    /// A first delivery shows that all that entered before it has left.
    pub(super) fn overtake(&mut self, sent: Moment, now: Moment) {
        if self.is_plain {
            self.drain_before(sent, now);
            if !self.is_shared {
                self.gone_before = self.gone_before.max(sent);
            }
        }
    }

    pub(super) fn turn(&mut self, now: Moment) -> Turn {
        self.catch_up(now);
        let expired_before = self.time_to_live.map_or(Moment::EARLIEST, |life| now - life);
        Turn {
            now,
            gone_before: self.gone_before.max(expired_before - IN_FLIGHT),
            doubt_before: if self.leaks { Moment::NEVER } else { self.doubt_before.max(expired_before) },
            rivals_before: 0,
            rivals_after: 0,
            has_strangers: self.fed_unseen || self.empty_at.is_none(),
        }
    }
}
