//! A will is a publish that the broker makes for a client whose connection ends without a proper DISCONNECT.

use super::subscriptions::Expiry;
use crate::model::{Hint, Limit, MILLISECOND, Nanos, Peer, SECOND, Stamp, Timestamp};
use crate::outcome::{PostponedPublish, Recorder};
use crate::protocol::mqtt::decoded::Will;

/// The broker publishes a will before it hangs up, and a delayed one a little early. The record counts as so much
/// older, lest a delivery seem to come before it.
const LEAD: Nanos = 20 * MILLISECOND;

/// Publishes the will now, or when its delay is over. `owner` names the client from one connection to the next.
pub(super) fn fire(will: Will, by: Peer, expiry: Expiry, owner: u64, recorder: &mut Recorder<'_>) {
    let seconds = match expiry {
        Expiry::Seconds(expiry) => will.delay.min(expiry),
        Expiry::Unknown => will.delay,
    };
    let delay = Nanos::from(seconds) * SECOND;
    let end = recorder.journal.stamp;
    let stamp = match by {
        _ if delay > 0 => {
            let time = end.time.known().map_or(end.time, |time| Timestamp(time.0.saturating_add(delay)));
            Stamp { time, moment: end.moment + delay - LEAD, packet: 0, ..end }
        }
        Peer::Broker => Stamp { moment: end.moment - LEAD, ..end },
        Peer::Client => end,
    };
    let publish = PostponedPublish { stamp, client: recorder.client.clone(), message: will.message };
    if delay == 0 {
        recorder.journal.publish_for(publish);
    } else if !recorder.journal.postpone(owner, publish) {
        recorder.journal.health.reached(Limit::UnsettledMessages, 1);
        recorder.hint(Hint::FramesLost { from: Peer::Client });
    }
}

/// Notes that a client is back. That calls its delayed will off, unless it ends the session, which sets the will off.
pub(super) fn come_back(owner: u64, is_resumed: bool, asked: Stamp, recorder: &mut Recorder<'_>) {
    if let Some(publish) = recorder.journal.postponed.take(owner).filter(|_| !is_resumed) {
        recorder.journal.publish_for(PostponedPublish { stamp: asked, ..publish });
    }
}
