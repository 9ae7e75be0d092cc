//! Ties a `basic.return` to its publish. It has no number, but a channel's returns come in order.

use super::sent::{Sent, digest};
use crate::model::{Assumptions, Candidates, Link, MILLISECOND, Message, Nanos, Outcome, Publisher, Unlinked};
use crate::outcome::{Ending, Ledger, REFUSAL_TIME, Recorder};

/// An identical message is looked for this far past a returned one.
const TWIN_DISTANCE: usize = 64;
/// After a return that had no publish, the next is searched for only this far, so that many such cost little.
const SHORT_SEARCH: usize = 1024;
/// A broker that is reading returns a publish well within this time.
const RETURNING: Nanos = 500 * MILLISECOND;

#[derive(Default)]
pub(super) struct Returns {
    /// The next return is of a publish with a higher count than this.
    passed: u64,
    has_missed: bool,
}

impl Returns {
    /// The broker has routed the publish with this count, and so all before it.
    pub(super) fn pass(&mut self, count: u64) {
        self.passed = self.passed.max(count);
    }

    pub(super) fn link(&mut self, message: &Message, open: &mut Ledger<Sent>, recorder: &mut Recorder<'_>) -> Link {
        let wanted = digest(message);
        let reach = if self.has_missed { SHORT_SEARCH } else { usize::MAX };
        let fits = |(_, sent): &(u64, &Sent)| sent.returnable && sent.digest == wanted && wanted != 0;
        let first = open.onward(self.passed + 1).take(reach).find(fits);
        self.has_missed = first.is_none();
        let Some((first, oldest)) = first else { return miss(wanted, open, recorder) };

        // Identical publishes go the same way, unless a binding has gone between them. Then an old one was routed.
        let (now, unbound_at) = (recorder.moment(), recorder.journal.unbound_at);
        let may_differ = unbound_at >= oldest.receipt.at || now - oldest.receipt.at > REFUSAL_TIME;
        let mut twins: Vec<_> =
            open.onward(first).take(if may_differ { SHORT_SEARCH } else { TWIN_DISTANCE }).filter(fits).collect();
        let has_twin = twins.len() > 1;
        let recent = twins.iter().position(|(_, sent)| now - sent.receipt.at <= RETURNING);
        twins.drain(..recent.filter(|_| may_differ).unwrap_or(0));
        let (count, sent) = twins[0];
        let spans_change = sent.receipt.at <= unbound_at && twins.iter().any(|(_, twin)| twin.receipt.at > unbound_at);
        if spans_change || sent.may_be_returned {
            let counts: Vec<u64> = twins.iter().map(|&(count, _)| count).collect();
            return doubt(&counts, open, recorder);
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

/// Any of these publishes may be the one that came back.
fn doubt(counts: &[u64], open: &mut Ledger<Sent>, recorder: &mut Recorder<'_>) -> Link {
    let client = &recorder.client;
    let mut candidates =
        Candidates { user: client.user.clone(), ip: Some(client.address.ip()), ..Candidates::default() };
    candidates.more = counts.len() > Link::LISTED_CANDIDATES;
    for &count in counts {
        let Some((_, sent)) = open.onward_mut(count).next() else { continue };
        sent.may_be_returned = true;
        recorder.revise(&mut sent.receipt, Outcome::Unknown);
        candidates.ids.push(sent.receipt.id);
    }
    candidates.ids.truncate(Link::LISTED_CANDIDATES);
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
