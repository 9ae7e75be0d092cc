//! What a message is recognised by, on both sides of the broker.

/// What a publish and its deliveries have in common.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Identity {
    pub(crate) fingerprint: Fingerprint,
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
}
