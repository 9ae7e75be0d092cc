//! The version of a connection. Only CONNECT states it, yet it decides where the body of each PUBLISH begins.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use super::wire::fixed::{Fixed, Kind, Version};
use super::wire::packet::{Control, PublishHead};

/// So many bytes of a body are looked at to tell whether it is text.
pub(super) const SAMPLE: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Known {
    Not,
    /// Packets have shown it. One that contradicts it counts for more.
    Inferred(Version),
    Stated(Version),
}

const ALL: [Known; 5] = [
    Known::Not,
    Known::Inferred(Version::V3),
    Known::Inferred(Version::V5),
    Known::Stated(Version::V3),
    Known::Stated(Version::V5),
];

/// What the two framers of a connection know. They run on one thread at a time, so no order of access is needed.
#[derive(Clone, Default)]
pub(super) struct Shared(Arc<AtomicU8>);

impl Known {
    pub(super) fn version(self) -> Option<Version> {
        match self {
            Known::Not => None,
            Known::Inferred(version) | Known::Stated(version) => Some(version),
        }
    }
}

impl Shared {
    pub(super) fn get(&self) -> Known {
        ALL[usize::from(self.0.load(Ordering::Relaxed))]
    }

    fn set(&self, known: Known) -> Known {
        self.0.store(ALL.iter().position(|own| *own == known).unwrap_or(0) as u8, Ordering::Relaxed);
        known
    }

    /// Learns from a whole packet other than a PUBLISH.
    pub(super) fn see_control(&self, fixed: Fixed, packet: &[u8]) -> Known {
        let known = self.get();
        if matches!(known, Known::Stated(_)) {
            return known;
        }
        match [Version::V3, Version::V5].map(|version| Control::parse(fixed, version, packet)) {
            [Some(Control::Connect(connect)), _] => self.set(Known::Stated(connect.version())),
            // A server of version 5 always says what it can do.
            [Some(_), Some(_)] if fixed.kind == Kind::ConnAck => self.set(Known::Inferred(Version::V3)),
            [Some(_), None] => self.set(Known::Inferred(Version::V3)),
            [None, Some(_)] => self.set(Known::Inferred(Version::V5)),
            _ => known,
        }
    }

    /// Learns from the start of a PUBLISH, which reaches a little beyond the place of its properties.
    pub(super) fn see_publish(&self, fixed: Fixed, start: &[u8]) -> Known {
        let known = self.get();
        if matches!(known, Known::Stated(_)) {
            return known;
        }
        let is_text =
            |body: &[u8]| body.iter().take(SAMPLE).all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
        match PublishHead::parse(fixed, Version::V5, start).filter(|(head, _)| head.properties.suit_publish()) {
            None => self.set(Known::Inferred(Version::V3)),
            Some((head, _)) if head.topic.is_empty() => self.set(Known::Inferred(Version::V5)),
            Some(_) if known != Known::Not => known,
            // A zero may be the first byte of a binary body, but hardly comes before text.
            Some((head, body)) if !head.properties.is_empty() || (body.len() > 1 && is_text(body)) => {
                self.set(Known::Inferred(Version::V5))
            }
            Some(_) => known,
        }
    }
}
