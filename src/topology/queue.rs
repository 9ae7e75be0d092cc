//! A queue's settings, from its arguments and the policies that hold for it.

use super::periods::Periods;
use super::policy::InForce;
use crate::model::{MILLISECOND, Moment, Name, Nanos, Table};

/// Longer limits are not followed message by message.
const LONGEST_FOLLOWED_LIMIT: i64 = 100_000;

#[derive(Debug)]
pub(crate) struct Queue {
    /// It is unique in its vhost, and is kept when the queue is deleted and declared again.
    pub(crate) id: u32,
    pub(crate) name: Name,
    /// This is its `x-queue-type`, if that is known.
    pub(crate) kind: Option<Name>,
    /// A snapshot has given these settings of its policies, as an encoded table.
    pub(super) effective_policy: Option<Name>,
    /// From then on its settings are known, and its bindings are taken to be.
    pub(crate) declared_at: Moment,
    pub(crate) is_durable: bool,
    pub(crate) auto_delete: bool,
    pub(super) is_deleted: bool,
    /// It is exclusive to this connection.
    pub(super) owner: Option<u64>,
    /// This counts the consumers whose start was captured.
    pub(crate) consumers: usize,
    pub(crate) rebindings: Periods,
    /// It got a message that its known bindings do not explain.
    pub(crate) is_misjudged: bool,
    /// The broker deletes it when it has not been used for this long.
    pub(crate) expires: Option<Nanos>,
    /// It was last used then. This is `None` if it may have users that the capture does not show.
    pub(crate) used_at: Option<Moment>,
    pub(crate) time_to_live: Option<Nanos>,
    /// It drops its oldest message when it holds more than this many.
    pub(crate) head_limit: Option<usize>,
    pub(crate) overflow: Overflow,
    /// It drops messages by a measure that is not followed.
    pub(crate) leaks: bool,

    pub(crate) is_single_active: bool,
    pub(crate) delivery_limit: Option<i64>,
    pub(crate) dead_letter_exchange: Option<Name>,
    pub(crate) dead_letter_key: Option<Name>,
    /// It sends a dead letter again and again until that is confirmed, in no known order.
    pub(crate) retries_dead_letters: bool,
}

/// What a queue does with a publish when it is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overflow {
    /// It has no limit that is known.
    Never,
    DropHead,
    Reject,
    RejectAndDeadLetter,
    Unknown,
}

impl Queue {
    pub(super) fn new(id: u32, name: Name) -> Queue {
        Queue {
            id,
            name,
            kind: None,
            effective_policy: None,
            declared_at: Moment::NEVER,
            is_durable: true,
            auto_delete: false,
            is_deleted: false,
            owner: None,
            consumers: 0,
            rebindings: Periods::default(),
            is_misjudged: false,
            expires: None,
            used_at: None,
            time_to_live: None,
            head_limit: None,
            overflow: Overflow::Never,
            leaks: false,

            is_single_active: false,
            delivery_limit: None,
            dead_letter_exchange: None,
            dead_letter_key: None,
            retries_dead_letters: false,
        }
    }

    pub(super) fn configure(&mut self, arguments: Table<'_>, policies: &InForce) {
        let argument = |name: &str| arguments.get(format!("x-{name}").as_bytes());
        // Where both set a limit, the lower one holds.
        let limit = |name: &str| {
            [argument(name).and_then(|value| value.integer()), policies.limit(name)].into_iter().flatten().min()
        };
        let text = |name: &str| argument(name).and_then(|value| value.text()).or(policies.text(name));
        let overflow = if self.is_quorum() { policies.text("overflow").or(text("overflow")) } else { text("overflow") };
        let max_length = limit("max-length");
        let has_byte_limit = limit("max-length-bytes").is_some();
        self.overflow = match overflow {
            _ if max_length.is_none() && !has_byte_limit => Overflow::Never,
            _ if policies.is_in_doubt("overflow") => Overflow::Unknown,
            Some(b"reject-publish") => Overflow::Reject,
            // A quorum queue lacks this way, and falls back to the default (`rabbit_quorum_queue:overflow/3`).
            Some(b"reject-publish-dlx") if !self.is_quorum() => Overflow::RejectAndDeadLetter,
            _ => Overflow::DropHead,
        };
        let followed = max_length.filter(|length| (1..=LONGEST_FOLLOWED_LIMIT).contains(length));
        let is_followed = followed.is_some() && !has_byte_limit && !policies.is_in_doubt("max-length");
        self.head_limit =
            followed.filter(|_| self.overflow == Overflow::DropHead && is_followed).map(|length| length as usize);
        let is_ttl_in_doubt = policies.is_in_doubt("message-ttl");
        self.time_to_live =
            limit("message-ttl").filter(|_| !is_ttl_in_doubt).map(|millis| millis.saturating_mul(MILLISECOND));
        self.leaks = is_ttl_in_doubt
            || self.overflow == Overflow::Unknown
            || (self.overflow == Overflow::DropHead && !is_followed);
        self.expires = limit("expires").map(|millis| millis.saturating_mul(MILLISECOND));

        self.is_single_active = argument("single-active-consumer").is_some();
        self.delivery_limit =
            limit("delivery-limit").filter(|&limit| limit >= 0 && !policies.is_in_doubt("delivery-limit"));
        self.dead_letter_exchange = text("dead-letter-exchange").map(Name::from);
        self.dead_letter_key = text("dead-letter-routing-key").map(Name::from);
        self.retries_dead_letters = text("dead-letter-strategy") == Some(b"at-least-once");
    }

    pub(crate) fn is_declared(&self) -> bool {
        self.declared_at != Moment::NEVER
    }

    pub(crate) fn is_quorum(&self) -> bool {
        self.kind.as_deref() == Some(b"quorum")
    }

    pub(crate) fn is_stream(&self) -> bool {
        self.kind.as_deref() == Some(b"stream")
    }

    /// A queue that is declared without a type is classic, unless its vhost has another default.
    pub(crate) fn is_classic(&self) -> bool {
        self.is_declared() && self.kind.as_deref().is_none_or(|kind| kind == b"classic")
    }

    /// Says whether it is known to drop messages that nobody has taken.
    pub(crate) fn drops_messages(&self) -> bool {
        self.time_to_live.is_some() || self.head_limit.is_some() || self.leaks
    }

    pub(crate) fn note_use(&mut self, now: Moment) {
        self.used_at = self.used_at.map(|earlier| earlier.max(now));
    }

    pub(crate) fn may_have_expired(&self, now: Moment) -> bool {
        self.consumers == 0 && self.expires.zip(self.used_at).is_some_and(|(span, used_at)| now - used_at >= span)
    }
}
