//! What a message is recognised by, on both sides of the broker.

/// What a publish and its deliveries have in common.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Identity {
    pub(crate) fingerprint: Fingerprint,
    /// This is the hash of the body alone, which is all that survives into every protocol.
    pub(crate) body: Fingerprint,
    pub(crate) traits: Traits,
}

/// 128 bits, the lower half first. In halves, as the alignment of a `u128` would pad every message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint([u64; 2]);

impl Fingerprint {
    pub(crate) fn new(hash: u128) -> Fingerprint {
        Fingerprint([hash as u64, (hash >> 64) as u64])
    }

    pub(crate) fn bits(self) -> u128 {
        u128::from(self.0[1]) << 64 | u128::from(self.0[0])
    }

    /// Enough to find it by in a table.
    pub(crate) fn key(self) -> u64 {
        self.0[0]
    }
}

/// A property that brokers change only in known circumstances.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Trait {
    Priority,
    Timestamp,
    ReplyTo,
    UserId,
    Expiration,
    CarbonCopies,
    /// What a stream does not keep: delivery mode, cluster id, and headers that are arrays or tables.
    Structure,
    /// Headers named `x-...` that are not the broker's own.
    Extensions,
}

/// A short hash for each [`Trait`], 0 where it is absent. A collision only tells two publishes less apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Traits(pub(crate) [u16; 8]);

/// Which headers and properties are there, so that the linker reads them only when they matter.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Marks {
    pub(crate) dead_lettered: bool,
    pub(crate) from_stream: bool,
    pub(crate) federated: bool,
    pub(crate) shovelled: bool,
    /// The broker's interceptor set the timestamp.
    pub(crate) restamped: bool,
    pub(crate) is_persistent: bool,
    /// It has a `message_id` or a `correlation_id`.
    pub(crate) has_id: bool,
    /// It asks the delayed-message exchange to hold it back.
    pub(crate) delayed: bool,
    pub(crate) has_cc: bool,
    pub(crate) has_bcc: bool,
    /// This tool has published it, or it is Firehose's copy of such a message.
    pub(crate) is_own: bool,
    /// It comes from the broker's trace, log or event exchange.
    pub(crate) is_brokers: bool,
    /// It has the retain flag of MQTT.
    pub(crate) is_retained: bool,
    /// Its protocol carries no properties, so their absence says nothing.
    pub(crate) lacks_properties: bool,
    /// The broker may confirm the publish and drop it as a repeat.
    pub(crate) may_be_dropped: bool,
    /// The publish has annotations that its consumers will take for its route.
    pub(crate) hides_route: bool,
    /// It is the first that a subscription to the end of a stream has got.
    pub(crate) starts_at_end: bool,
    /// So many offsets before its own are known to hold no message.
    pub(crate) empty_offsets: u8,
    pub(crate) outlet: Outlet,
}

/// What a delivery comes out of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Outlet {
    /// Any client may read this queue.
    #[default]
    Queue,
    /// The broker has made this queue for the client.
    OwnQueue,
    /// The client gets each message once, in no known order.
    Subscription,
    /// The client may get a message once for each of several subscriptions.
    Subscriptions,
    /// The broker has kept the message for new subscribers.
    Retained,
}
