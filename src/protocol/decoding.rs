//! What a protocol's decoder works with, for the length of one batch.

/// Why a frame is malformed.
pub(super) struct Fault {
    pub(super) reason: &'static str,
    /// What the frame meant is lost, so the session has to doubt what it knows.
    pub(super) hides_frames: bool,
}

pub(crate) struct Decoding<'a> {
    /// The batch's small frames are ranges of these bytes.
    pub(super) bytes: &'a [u8],
    pub(super) user_claims: &'a [String],
    /// A decoder sets this if the frame in hand is malformed.
    pub(super) fault: Option<Fault>,
    /// Fingerprints are worked out here, which saves an allocation for each.
    pub(super) scratch: Vec<u8>,
}

impl<'a> Decoding<'a> {
    pub(super) fn new(bytes: &'a [u8], user_claims: &'a [String]) -> Decoding<'a> {
        Decoding { bytes, user_claims, fault: None, scratch: Vec::new() }
    }

    /// Notes a fault that leaves the rest of the connection as sure as it was.
    pub(super) fn malformed(&mut self, reason: &'static str) {
        self.fault = Some(Fault { reason, hides_frames: false });
    }

    /// Notes that what the frame meant is lost. It gives `None`, for the decoder to return.
    pub(super) fn unreadable<T>(&mut self, reason: &'static str) -> Option<T> {
        self.fault = Some(Fault { reason, hides_frames: true });
        None
    }
}
