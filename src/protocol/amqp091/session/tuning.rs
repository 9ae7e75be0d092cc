//! The limits that the peers agree on, and what it means for a connection's end if one of them is broken.

use crate::model::{Close, Fault, Message, Moment, Nanos, Peer, SECOND};
use crate::protocol::amqp091::decoded::Tune;

/// RabbitMQ refuses a smaller `frame_max` from 4.1 on (`FRAME_MIN_SIZE` in `rabbit_reader`). Before, it took 4096.
const LEAST_FRAME_MAX: u64 = 8192;
/// A content header's frame has a head of 7 bytes, a class, a weight, the body's size and an end marker.
const HEADER_OVERHEAD: u64 = 7 + 2 + 2 + 8 + 1;
/// A peer that cannot take a frame hangs up at once, or after RabbitMQ's pause of 3 s.
const REACTION: Nanos = 5 * SECOND;

#[derive(Default)]
pub(super) struct Tuning {
    pub(super) offered: Option<Tune>,
    pub(super) chosen: Option<Tune>,
    /// The latest header that did not fit came at this moment.
    oversize: Option<(Moment, Fault)>,
}

impl Tuning {
    /// Says whether a message's header is too large for a frame, and gives both sizes if so.
    #[inline]
    pub(super) fn excess(&self, message: &Message) -> Option<(u64, u64)> {
        let frame_max = self.chosen?.frame_max.filter(|&limit| limit > 0)?;
        let size = message.encoded_properties()?.len() as u64 + HEADER_OVERHEAD;
        (size > frame_max).then_some((size, frame_max))
    }

    pub(super) fn note_oversize(&mut self, fault: Fault, now: Moment) {
        self.oversize = Some((now, fault));
    }

    /// Gives the oversize header over which its receiver ends the connection, if there is one.
    pub(super) fn header_fault(&mut self, close: &Close, now: Moment) -> Option<Fault> {
        let (at, fault) = self.oversize.take()?;
        let is_receiver = matches!(fault, Fault::HeaderTooLarge { from, .. } if from != close.by);
        (is_receiver && (close.hang_up.is_some() || close.error.is_some()) && now - at <= REACTION).then_some(fault)
    }

    /// Gives the setting over which the broker refuses the connection, as `validate_negotiated_integer_value` does.
    pub(super) fn refusal(&self, close: &Close) -> Option<Fault> {
        let names_tuning = |reason: &[u8]| memchr::memmem::find(reason, b"negotiated").is_some();
        if close.by != Peer::Broker || !close.reason.as_deref().is_none_or(names_tuning) {
            return None;
        }
        let (offered, chosen) = self.offered.zip(self.chosen)?;
        let above = |setting, asked: Option<u64>, maximum: Option<u64>| {
            let (asked, limit) = asked.zip(maximum)?;
            (limit > 0 && (asked == 0 || asked > limit)).then_some(Fault::Tune { setting, asked, maximum })
        };
        let small = chosen.frame_max.filter(|asked| (1..LEAST_FRAME_MAX).contains(asked));
        above("frame_max", chosen.frame_max, offered.frame_max)
            .or_else(|| above("channel_max", chosen.channel_max, offered.channel_max))
            .or(small.map(|asked| Fault::Tune { setting: "frame_max", asked, maximum: None }))
    }
}
