//! All that the linker takes for granted about time. `docs/linking.md` lists the same.

use crate::model::{MILLISECOND, Nanos, SECOND};

/// A message that has left its queue is on the wire within this time, unless its consumer has stopped reading.
/// So deliveries to different consumers that are closer than this may have left in either order.
pub(super) const RACE: Nanos = 50 * MILLISECOND;

/// A publish that nothing answers has reached its queues within this time, unless the broker has stopped reading.
pub(super) const PLACING: Nanos = SECOND;

/// A reject, a requeue or the end of a consumer has taken effect within this time.
pub(super) const SETTLING: Nanos = 100 * MILLISECOND;

/// A queue hands a message to a consumer that is free, or drops one whose time is up, within this time.
pub(super) const SERVING: Nanos = 500 * MILLISECOND;

/// TCP shows within this time that the capture has missed a packet, as the peer acknowledges it.
pub(super) const NOTICING: Nanos = 250 * MILLISECOND;

/// A delivery from a file waits this long for a publish that is held up behind a hole or is in another file.
pub(super) const STRAGGLING: Nanos = SECOND;
