//! What became of a message.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Outcome {
    Confirmed,
    Committed,
    Sent,
    Nacked,
    Returned,
    RolledBack,
    ChannelError,
    Acked,
    AutoAcked,
    Requeued,
    Rejected,
    Unacked,
    /// The record could not wait; an outcome record follows.
    Pending,
    /// Loss hides the answer.
    Unknown,
}

impl Outcome {
    pub(crate) const ALL: [(Outcome, &str); 14] = [
        (Outcome::Confirmed, "confirmed"),
        (Outcome::Committed, "committed"),
        (Outcome::Sent, "sent"),
        (Outcome::Nacked, "nacked"),
        (Outcome::Returned, "returned"),
        (Outcome::RolledBack, "rolled-back"),
        (Outcome::ChannelError, "channel-error"),
        (Outcome::Acked, "acked"),
        (Outcome::AutoAcked, "auto-acked"),
        (Outcome::Requeued, "requeued"),
        (Outcome::Rejected, "rejected"),
        (Outcome::Unacked, "unacked"),
        (Outcome::Pending, "pending"),
        (Outcome::Unknown, "unknown"),
    ];

    pub(crate) fn name(self) -> &'static str {
        debug_assert_eq!(Outcome::ALL[self as usize].0, self, "the table is in the order of the variants");
        Outcome::ALL[self as usize].1
    }

    /// Gives the name, or `None` for an unknown outcome, which records write as `null`.
    pub(crate) fn known(self) -> Option<&'static str> {
        (self != Outcome::Unknown).then(|| self.name())
    }

    pub(crate) fn is_failure(self) -> bool {
        use Outcome::{ChannelError, Nacked, Rejected, Requeued, Returned, RolledBack};
        matches!(self, Nacked | Returned | RolledBack | ChannelError | Requeued | Rejected)
    }
}
