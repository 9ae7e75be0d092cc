//! What the account of queues shows: lost messages, queues that grow, and queues that nobody reads.

use serde_json::json;

use super::finding::{Evidence, Finding, flag};
use super::kind::FindingKind;
use crate::export::words::{counted, duration};
use crate::model::{Name, Nanos, SECOND, Stamp};
use crate::report::party::Party;
use crate::report::queues::losses::Losses;
use crate::report::queues::{Cause, Queue, Queues, Rise};

/// A limit that a few messages run into does what it was set for.
const LEAST_DROPPED: u64 = 20;
/// Consumers that keep up have a message within this time.
const LONG_WAIT: Nanos = 5 * SECOND;
/// A deploy leaves a queue without consumers for less than this.
const UNREAD: Nanos = 60 * SECOND;
const LEAST_UNREAD: u64 = 20;
/// Queues with these words in their name are meant to keep messages until someone looks.
const PARKING_WORDS: [&str; 9] = ["dead", "dlq", "dlx", "park", "error", "fail", "retry", "delay", "unrout"];

pub(super) fn poll(account: &Queues, findings: &mut Vec<Finding>) {
    findings.extend(account.losses().all.iter().filter_map(lost));
    for queue in account.rows.all.iter().filter(|queue| !queue.facts.is_stream && !queue.is_deleted) {
        if let Some(name) = &queue.name {
            findings.extend(unread(account, queue, name).or_else(|| growing(account, queue, name)));
        }
    }
}

/// Says that these checks could not be made, where the capture is long enough for them or has a restart.
pub(super) fn unchecked(account: &Queues) -> Option<String> {
    let is_long = account.began.is_some_and(|began| account.now.moment - began.moment >= UNREAD);
    (account.unrouted_publishes > 0 && (is_long || !account.outages.all.is_empty())).then(|| {
        format!(
            "whether {} piled up or got lost, as their queues are not all known.\n  {}",
            counted(account.unrouted_publishes, "publish"),
            account.listing.advice_on_bindings()
        )
    })
}

fn evidence(party: &Party, vhost: Option<&Name>, stamps: &[Stamp], count: u64) -> Evidence {
    let mut evidence = Evidence::of_party(party.clone(), vhost.cloned(), stamps[0]);
    for &stamp in stamps {
        evidence.add(stamp);
    }
    Evidence { count, ..evidence }
}

fn lost(losses: &Losses) -> Option<Finding> {
    let Losses { loss, vhost, queue, count, certain, confirmed, published: [first, last], .. } = losses;
    let is_dropped = matches!(loss.cause, Cause::Expired | Cause::PushedOut);
    if loss.is_by_design || (is_dropped && *count < LEAST_DROPPED) {
        return None;
    }
    let by = loss.by.as_ref().map_or("?".into(), Party::to_string);
    let time = loss.stamp.time.clock();
    let (how, advice) = match loss.cause {
        // These have a finding of their own.
        Cause::Unroutable => return None,
        Cause::Restart => (
            format!("in the restart at {time}"),
            "Publish with delivery_mode 2 and confirms, or use a quorum queue. A confirm does not make a message persistent.",
        ),
        Cause::Failover => (
            "in a failover of federation".into(),
            "Make the link's upstream queue a quorum queue, and use ack-mode on-confirm.",
        ),
        Cause::NeverAcknowledged => (
            "on the way to the broker, as TCP never acknowledged them".into(),
            "Publish with confirms, and send again what was not confirmed.",
        ),
        Cause::DeadConnection => (
            format!("on the way to {by}: they were auto-acked, and TCP never acknowledged them"),
            "Consume with acks, so that the broker delivers again what a lost connection held.",
        ),
        Cause::Purged => {
            (format!("when {by} purged it at {time}"), "If that was not meant, take the read permission for it away.")
        }
        Cause::QueueDeleted => {
            (format!("when {by} deleted it at {time}"), "Delete with if-empty, or move the messages first.")
        }
        Cause::Expired => (
            "as their time to live passed".into(),
            "Give the queue a dead-letter exchange, a longer time to live, or more consumers.",
        ),
        Cause::PushedOut => (
            "as its length limit pushed them out".into(),
            "Give the queue a dead-letter exchange, or set overflow to reject-publish so that publishers hear of it.",
        ),
    };
    let (publisher, most) = losses.publishers.all.iter().max_by_key(|(_, count)| *count)?;
    let share = if most == count { String::new() } else { format!(" {most} of") };
    let confirms = match *confirmed {
        0 => String::new(),
        all if all == *count => ", all confirmed".into(),
        some => format!(", {some} confirmed"),
    };
    let messages = counted(*count, "message");
    let subject = match queue {
        Some(queue) if loss.cause != Cause::NeverAcknowledged => format!("{queue} lost {messages}"),
        _ => format!("{messages} got lost"),
    };
    let text = format!("{subject} {how}{confirms}. {publisher} published{share} them.");
    let party = loss.by.as_ref().filter(|_| loss.cause == Cause::DeadConnection).unwrap_or(publisher);
    Some(Finding {
        is_certain: *certain > 0,
        queue: queue.clone(),
        details: json!({"cause": loss.cause.name(), "certain": certain, "by": loss.by.as_ref().map(Party::json)}),
        next: flag("--queue", queue.as_deref()) + " --show lost",
        ..Finding::new(
            FindingKind::MessagesLost,
            evidence(party, vhost.as_ref(), &[*first, *last, losses.last], *count),
            text,
            advice,
        )
    })
}

/// Gives the busiest publisher of a queue, and a sentence that names it.
fn feeder(queue: &Queue) -> Option<(&Party, String)> {
    let (party, count) = *queue.all.publishers().first()?;
    let share =
        if *count == queue.all.published { "all".into() } else { format!("{}%", count * 100 / queue.all.published) };
    Some((party, format!("{party} publishes {share} of it.")))
}

fn growing(account: &Queues, queue: &Queue, name: &Name) -> Option<Finding> {
    let (rise, is_over) = account.trend(queue)?;
    let Rise { began, peak, entered, left, wait, longest_wait, delivered, .. } = rise;
    let is_bounded = queue.facts.drops_head
        || queue.sends_dead_letters
        || queue.facts.time_to_live.is_some_and(|limit| limit < rise.span());
    let is_stuck = delivered?.moment < peak.moment - UNREAD / 2;
    // Short waits show that a consumer outside the capture takes the rest.
    let is_behind = if is_stuck { account.sees_consumers_of(queue) } else { wait.is_none_or(|wait| wait >= LONG_WAIT) };
    if is_bounded || !is_behind {
        return None;
    }
    let (party, fed_by) = feeder(queue)?;
    let (state, advice) = match longest_wait {
        _ if is_stuck => (
            format!(" Nothing was delivered after {}.", delivered?.time.clock()),
            "Its consumers are gone, stuck, or hold their whole prefetch without an ack.",
        ),
        known => (
            known.map(|wait| format!(" Messages waited up to {}.", duration(wait))).unwrap_or_default(),
            "Add consumers or raise their prefetch, or slow down the publisher.",
        ),
    };
    let text = format!(
        "{name} grew by {} in {}: {entered} came and {left} left.{state} {fed_by}",
        rise.gain(),
        duration(rise.span())
    );
    Some(Finding {
        is_certain: (wait.is_some() || is_stuck)
            && queue.strangers.is_none_or(|count| count == 0)
            && account.unnamed_deliveries == 0,
        is_over,
        queue: Some(name.clone()),
        next: flag("--queue", Some(name)) + " --show queues",
        ..Finding::new(
            FindingKind::QueueGrowing,
            evidence(party, queue.vhost.as_ref(), &[began, peak], rise.gain()),
            text,
            advice,
        )
    })
}

fn unread(account: &Queues, queue: &Queue, name: &Name) -> Option<Finding> {
    let ([first, last], count) = queue.unread?;
    let words = name.to_string().to_ascii_lowercase();
    let is_parking = queue.gets_dead_letters || PARKING_WORDS.iter().any(|word| words.contains(word));
    let passes_on = queue.facts.has_dead_letter_timer() || queue.sends_dead_letters;
    let span = last.measured(last.moment - first.moment)?;
    if count < LEAST_UNREAD || span < UNREAD || is_parking || passes_on {
        return None;
    }
    let counted_by_broker = queue.strangers.or(account.listing.consumer_count(queue.vhost.as_ref(), name));
    let sees_all = account.sees_consumers_of(queue) && account.unnamed_deliveries == 0 && !account.has_unread_clients;
    if !counted_by_broker.map_or(sees_all, |count| count == 0) {
        return None;
    }
    let (party, fed_by) = feeder(queue)?;
    let text = format!("{name} has no consumer, and got {} in {}. {fed_by}", counted(count, "message"), duration(span));
    let advice = if queue.facts.drops_head || queue.facts.time_to_live.is_some() {
        "Start its consumer. Until then its limit drops messages, which --show lost lists."
    } else {
        "Start its consumer. If nobody needs it, delete the queue or give it a length limit, as it fills the broker."
    };
    Some(Finding {
        // A consumer may have come since the broker counted, at a node that is not captured.
        is_certain: counted_by_broker.is_some() && account.has_deliveries,
        queue: Some(name.clone()),
        next: flag("--queue", Some(name)) + " --show queues",
        ..Finding::new(
            FindingKind::NoConsumer,
            evidence(party, queue.vhost.as_ref(), &[first, last], count),
            text,
            advice,
        )
    })
}
