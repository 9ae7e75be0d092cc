//! Ties a `basic.return` to its publish. It has no number, but a channel's returns come in order.

use super::sent::{Sent, digest};
use crate::model::{Assumptions, Candidates, Link, Message, Nanos, Outcome, Publisher, SECOND, Unlinked};
use crate::outcome::{Ending, Ledger, Recorder};

/// An identical message is looked for this far past a returned one.
const TWIN_DISTANCE: usize = 64;
/// After a return that had no publish, the next is searched for only this far, so that many such cost little.
const SHORT_SEARCH: usize = 1024;
/// A broker that is reading has routed a publish within this time.
const ROUTING: Nanos = SECOND;

#[derive(Default)]
pub(super) struct Returns {
    /// The next return is of a publish with a higher count than this.
    passed: u64,
    has_missed: bool,
    /// The last return came late, so the broker is behind on this channel.
    is_lagging: bool,
}

impl Returns {
    /// The broker has routed the publish with this count, and so all before it.
    pub(super) fn pass(&mut self, count: u64) {
        self.passed = self.passed.max(count);
    }

    /// A channel `is_confirming` if the broker says which publishes it has routed.
    pub(super) fn link(
        &mut self,
        message: &Message,
        open: &mut Ledger<Sent>,
        is_confirming: bool,
        recorder: &mut Recorder<'_>,
    ) -> Link {
        let wanted = digest(message);
        let reach = if self.has_missed { SHORT_SEARCH } else { usize::MAX };
        let fits = |(_, sent): &(u64, &Sent)| sent.returnable && sent.digest == wanted && wanted != 0;
        let first = open.onward(self.passed + 1).take(reach).find(fits);
        self.has_missed = first.is_none();
        let Some((mut count, mut sent)) = first else { return miss(wanted, open, recorder) };

        // One that the broker has had for a while was routed, if a later one can have come back instead.
        let now = recorder.moment();
        let is_old = |sent: &Sent| now - sent.receipt.at > ROUTING;
        if is_old(sent) && !is_confirming && !self.is_lagging && recorder.journal.blocked_until < sent.receipt.at {
            (count, sent) = open.onward(count).filter(fits).find(|(_, later)| !is_old(later)).unwrap_or((count, sent));
        }
        self.is_lagging = is_old(sent);

        // Identical publishes go the same way, unless a binding has gone between them.
        let unbound_at = recorder.journal.unbound_at;
        if sent.receipt.at <= unbound_at {
            let latest =
                open.onward(count).take(SHORT_SEARCH).last().map_or(unbound_at, |(_, latest)| latest.receipt.at);
            let twins: Vec<_> = open
                .onward(count)
                .take(SHORT_SEARCH)
                .filter(fits)
                .map(|(count, twin)| (count, twin.receipt.at))
                .collect();
            let after = twins.iter().position(|&(_, at)| at > unbound_at);
            // The search may have ended before it got to the publishes that followed the change.
            let is_cut_short = latest <= unbound_at
                && open.onward(count).nth(SHORT_SEARCH).is_some()
                && !self.is_lagging
                && !is_confirming;
            if after.is_some() || is_cut_short {
                let has_more = sent.may_be_returned || is_cut_short;
                return doubt(twins[..=after.unwrap_or(0)].iter().map(|&(count, _)| count), has_more, open, recorder);
            }
        }
        let has_twin = open.onward(count).take(TWIN_DISTANCE).filter(fits).nth(1).is_some();
        if sent.may_be_returned {
            return doubt([count].into_iter(), true, open, recorder);
        }
        self.passed = count;
        let Some(sent) = open.take(count) else { return Link::Missing(Unlinked::NotCaptured) };
        let latency = now - sent.receipt.at;
        let publisher =
            Publisher { id: sent.receipt.id, client: recorder.client.clone(), latency, assumes: Assumptions::NONE };
        let reason = message.reply_text().map(Into::into);
        recorder.settle(sent.receipt, Ending { reason, ..Ending::answered(Outcome::Returned, now) });
        if has_twin { Link::Order(publisher) } else { Link::Unique(publisher) }
    }
}

/// Any of these publishes may be the one that came back, or with `has_more` one that an earlier return has used up.
/// This return uses up the last, so that the doubt does not spread to all later ones.
fn doubt(
    counts: impl Iterator<Item = u64>,
    has_more: bool,
    open: &mut Ledger<Sent>,
    recorder: &mut Recorder<'_>,
) -> Link {
    let client = &recorder.client;
    let mut candidates =
        Candidates { user: client.user.clone(), ip: Some(client.address.ip()), ..Candidates::default() };
    let mut last = None;
    for count in counts {
        let Some((_, sent)) = open.onward_mut(count).next() else { continue };
        sent.may_be_returned = true;
        recorder.revise(&mut sent.receipt, Outcome::Unknown);
        candidates.ids.push(sent.receipt.id);
        last = Some(count);
    }
    if let Some(sent) = last.and_then(|count| open.take(count)) {
        recorder.settle(sent.receipt, Ending::unanswered(Outcome::Unknown));
    }
    candidates.more = has_more || candidates.ids.len() > Link::LISTED_CANDIDATES;
    candidates.ids.drain(..candidates.ids.len().saturating_sub(Link::LISTED_CANDIDATES));
    Link::Ambiguous(Box::new(candidates))
}

/// No open publish is like the return. It may be of any that it cannot be compared with.
fn miss(wanted: u64, open: &mut Ledger<Sent>, recorder: &mut Recorder<'_>) -> Link {
    let may_be_it = |(_, sent): &(u64, &Sent)| sent.returnable && (wanted == 0 || sent.digest == 0);
    let suspects: Vec<u64> = open.onward(0).take(SHORT_SEARCH).filter(may_be_it).map(|(count, _)| count).collect();
    for sent in suspects.into_iter().filter_map(|count| open.take(count)) {
        recorder.settle(sent.receipt, Ending::unanswered(Outcome::Unknown));
    }
    Link::Missing(if wanted == 0 { Unlinked::Incomplete } else { Unlinked::NotCaptured })
}
