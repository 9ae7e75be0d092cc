//! Messages that are given back and delivered again, over and over.

use std::collections::BTreeMap;

use super::detector::{Context, Detector};
use super::finding::{Evidence, Finding, flag};
use super::kind::FindingKind;
use crate::export::words::{assuming, counted, or_unknown};
use crate::model::{Assumptions, HashMap, Limits, Link, Message, Moment, Name, Outcome, Record, deaths};
use crate::outcome::Observer;
use crate::report::party::Party;
use crate::report::rows::hash;

/// So many deliveries make a loop. That is half of a quorum queue's default delivery limit, and more than retry
/// policies commonly allow.
const LOOP: u64 = 10;
const NAMED_AT_MOST: usize = 4;
const MOST_GIVEN_BACK: usize = 256;
const MOST_REQUEUERS: usize = 64;

pub(super) struct Loops {
    /// The key is a hash of the queue and the publish, or the fingerprint where the publish is not proved.
    suspects: HashMap<u64, Suspect>,
    capacity: usize,
    left_out: u64,
}

struct Suspect {
    /// The evidence counts the message's deliveries. Its party is the publisher, if that is known.
    evidence: Evidence,
    /// The link to that publisher assumes this. It is `None` if the publisher is unknown.
    assumes: Option<Assumptions>,
    /// Its deliveries are tied to one publish.
    is_tied: bool,
    queue: Option<Name>,
    exchange: Option<Name>,
    /// Identical messages cannot always be told apart. There were at least as many as began, or ended.
    began: u64,
    ended: u64,
    /// These are the moments at which it was given back, and has not been delivered since.
    given_back: Vec<Moment>,
    holder: Option<Party>,
    requeues: BTreeMap<Party, u64>,
}

impl Suspect {
    fn is_loop(&self) -> bool {
        self.evidence.count >= LOOP * self.began.max(self.ended).max(1)
    }
}

impl Loops {
    pub(super) fn new(limits: Limits) -> Loops {
        Loops { suspects: HashMap::default(), capacity: limits.report_rows(), left_out: 0 }
    }

    fn delivery(&mut self, record: &Record, message: &Message) {
        let has_died_here = || deaths(message).any(|death| Some(death.queue()) == message.queue.as_deref());
        let is_back = message.redelivered == Some(true) || (message.marks.dead_lettered && has_died_here());
        let Some(identity) = message.identity.filter(|_| is_back || message.outcome.is_failure()) else { return };
        let source = message.link.publisher();
        let proved = source.filter(|source| source.assumes.is_empty());
        let key = hash((proved.map_or(identity.fingerprint.bits(), |source| source.id.into()), &message.queue));
        if self.suspects.len() == self.capacity {
            // Nearly all were given back once or twice, and are of no interest.
            self.suspects.retain(|_, suspect| suspect.evidence.count >= LOOP / 2);
            if self.suspects.len() > self.capacity / 2 {
                self.left_out += std::mem::take(&mut self.suspects).len() as u64;
            }
        }
        let suspect = self.suspects.entry(key).or_insert_with(|| {
            let agreed = match &message.link {
                Link::Ambiguous(candidates) => candidates.ip.map(|ip| Party { user: candidates.user.clone(), ip }),
                _ => source.map(|source| Party::of(&source.client)),
            };
            let own = Evidence::of(record);
            Suspect {
                assumes: agreed.as_ref().map(|_| message.link.assumes()),
                evidence: Evidence { party: agreed.unwrap_or(own.party.clone()), ..own },
                is_tied: source.is_some(),
                queue: message.queue.clone(),
                exchange: message.exchange().map(Name::from),
                began: 0,
                ended: 0,
                given_back: Vec::new(),
                holder: None,
                requeues: BTreeMap::new(),
            }
        });
        suspect.evidence.add(record.stamp);
        // Without a proved link, the flag may be on another message, which was delivered before the capture.
        let awaited = suspect.given_back.iter().position(|&at| is_back && at <= record.stamp.moment);
        suspect.began += u64::from(!is_back || (proved.is_none() && awaited.is_none()));
        if let Some(place) = awaited {
            suspect.given_back.swap_remove(place);
        }
        if matches!(message.outcome, Outcome::Requeued | Outcome::Rejected | Outcome::Unacked)
            && suspect.given_back.len() < MOST_GIVEN_BACK
        {
            let answered = message.outcome_after.map(|after| record.stamp.moment + after);
            suspect.given_back.extend(answered.or(message.settled_at));
        }
        suspect.ended += u64::from(matches!(message.outcome, Outcome::Acked | Outcome::AutoAcked));
        let earlier = suspect.holder.replace(Party::of(&record.client)).filter(|_| is_back);
        if let Some(party) = earlier
            && (suspect.requeues.len() < MOST_REQUEUERS || suspect.requeues.contains_key(&party))
        {
            *suspect.requeues.entry(party).or_default() += 1;
        }
    }
}

impl Observer for Loops {
    fn conclude(&mut self, record: &Record, message: &Message) {
        if message.kind.is_delivery() {
            self.delivery(record, message);
        }
    }
}

impl Detector for Loops {
    fn poll(&self, _: &Context<'_>, findings: &mut Vec<Finding>) {
        let mut by_cause = BTreeMap::<_, Vec<&Suspect>>::new();
        for own in self.suspects.values().filter(|suspect| suspect.is_loop()) {
            by_cause.entry((&own.evidence.party, &own.evidence.vhost, &own.queue)).or_default().push(own);
        }
        for loops in by_cause.into_values() {
            let Some(worst) = loops.iter().max_by_key(|own| (own.evidence.count, own.evidence.first.packet)) else {
                continue;
            };
            let mut requeues = BTreeMap::<&Party, u64>::new();
            for (party, count) in loops.iter().flat_map(|own| &own.requeues) {
                *requeues.entry(party).or_default() += count;
            }
            let mut requeues: Vec<_> = requeues.into_iter().collect();
            requeues.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
            let named: Vec<String> =
                requeues.iter().take(NAMED_AT_MOST).map(|(party, count)| format!("{party} ({count})")).collect();
            let more = if requeues.len() > NAMED_AT_MOST { " and others" } else { "" };
            let count = loops.iter().map(|own| own.evidence.count).sum();
            let publisher = if let Some(assumes) = worst.assumes {
                format!("Published by {}{}.", worst.evidence.party, assuming(assumes))
            } else {
                "The publisher is not known.".into()
            };
            let text = format!(
                "{} on {} delivered {count} times; given back by {}{more}. {publisher}",
                counted(loops.len() as u64, "message"),
                or_unknown(worst.queue.as_deref()),
                named.join(", ")
            );
            let advice = "Reject what cannot be processed without requeueing it, to a dead-letter exchange, \
                          or set a delivery limit.";
            // Without its publish, each delivery would be a journey of its own.
            let view = if worst.is_tied { "--show journeys" } else { "--by fingerprint,user,client_ip" };
            findings.push(Finding {
                queue: worst.queue.clone(),
                exchange: worst.exchange.clone(),
                next: flag("--queue", worst.queue.as_deref()) + " --outcome requeued,rejected " + view,
                ..Finding::new(FindingKind::RedeliveryLoop, Evidence { count, ..worst.evidence.clone() }, text, advice)
            });
        }
    }

    fn left_out(&self) -> u64 {
        self.left_out
    }
}
