//! Logins, channels and connections that the broker refuses or closes over an error.

use std::net::SocketAddr;

use memchr::memmem;

use super::detector::{Context, Detector};
use super::finding::{Evidence, Finding};
use super::kind::FindingKind;
use crate::export::words::counted;
use crate::model::{Action, Close, Command, ErrorCode, Limits, Name, Peer, Record, rabbitmq};
use crate::outcome::Observer;
use crate::report::outages;
use crate::report::party::Party;
use crate::report::rows::{Row, Rows};

pub(super) struct Refusals(Rows<Refusal>);

#[derive(Clone)]
struct Refusal {
    kind: FindingKind,
    what: &'static str,
    server: SocketAddr,
    evidence: Evidence,
    /// The broker gave this reason the first time.
    reason: Option<Name>,
    has_other_reasons: bool,
    queue: Option<Name>,
    exchange: Option<Name>,
}

impl Row for Refusal {
    fn records(&self) -> u64 {
        self.evidence.count
    }
}

/// Each of the broker's errors is known by some of its words, and has a fix of its own.
const FIXES: [(&str, &str); 15] = [
    (
        "inequivalent arg",
        "Declare it with the arguments that it has, or declare passively. Use a policy for what may change.",
    ),
    ("unknown delivery tag", "Ack each delivery once, on the channel that got it, and not at all with auto-ack."),
    ("delivery acknowledgement on channel", "Ack sooner or lower the prefetch, or raise the queue's consumer-timeout."),
    ("message size", "Send smaller messages, or raise max_message_size on the broker."),
    ("user_id property", "Leave user_id out, or set it to the name that the client logs in with."),
    ("no exchange", "Declare the exchange first, or correct its name or the vhost."),
    ("no queue", "Declare the queue first, or correct its name or the vhost."),
    ("NOT_FOUND", "The queue's node or process is down. Bring it back, or use a quorum queue."),
    ("CONNECTION_FORCED", "Someone closed it by rabbitmqctl or the management API, or deleted its user or vhost."),
    ("UNEXPECTED_FRAME", "Do not share a channel between threads."),
    ("FRAME_ERROR", "Do not write to a connection from several threads or processes, and keep within frame_max."),
    ("CHANNEL_ERROR", "Open a new channel after one was closed, and do not share channels between threads."),
    ("limit", "Find what leaks channels, consumers or connections, or raise that limit."),
    ("reuse consumer tag", "Give each consumer of a channel its own tag, or let the broker choose."),
    ("INTERNAL_ERROR", "The fault is the broker's: its log has the cause at that time."),
];

fn says(reason: Option<&Name>, words: &str) -> bool {
    reason.is_some_and(|reason| memmem::find(reason, words.as_bytes()).is_some())
}

fn fix(reason: Option<&Name>) -> &'static str {
    let known = FIXES.iter().find(|(words, _)| says(reason, words));
    known.map_or(
        "The broker's log has more at that time. Whatever followed on that channel was discarded.",
        |(_, fix)| fix,
    )
}

/// A standby learns by such a refusal that another instance is active.
fn is_held_by_another(close: &Close) -> bool {
    ["in exclusive use", "cannot obtain exclusive access"].iter().any(|words| says(close.reason.as_ref(), words))
}

/// Gives the kind of finding that a close belongs to, and the word for what was closed.
fn classify(action: &Action) -> Option<(FindingKind, &'static str, &Close)> {
    let (what, close) = match action {
        Action::ConnectionRefused(close) | Action::ConnectionClose(close)
            if close.fault.is_some() || outages::announced(close).is_some() =>
        {
            return None;
        }
        Action::ConnectionRefused(close) if close.error == Some(ErrorCode::NotAllowed) => {
            return Some((FindingKind::AccessRefused, "connection", close));
        }
        Action::ConnectionRefused(close) => return Some((FindingKind::LoginRefused, "login", close)),
        Action::ConnectionClose(close) => ("connection", close),
        Action::ChannelClose(close) => ("channel", close),
        Action::Cancel { close, .. } | Action::SenderDetach(close) => ("link", close),
        Action::Refusal(close) => ("request", close),
        _ => return None,
    };
    let kind = match close.error.filter(|_| close.by == Peer::Broker)? {
        _ if is_held_by_another(close) => return None,
        // A passive declaration is how clients ask whether something exists.
        ErrorCode::NotFound if close.refuses_declaration && !is_down(close) => return None,
        ErrorCode::AccessRefused if !matches!(action, Action::ConnectionClose(_)) => FindingKind::AccessRefused,
        _ => FindingKind::BrokerError,
    };
    Some((kind, what, close))
}

/// A queue whose node is down or whose process has stopped is "not found" as well (`rabbit_amqqueue:absent/2`).
fn is_down(close: &Close) -> bool {
    close
        .reason
        .as_deref()
        .and_then(|reason| reason.strip_prefix(b"NOT_FOUND - "))
        .is_some_and(|why| !why.starts_with(b"no "))
}

impl Refusals {
    pub(super) fn new(limits: Limits) -> Refusals {
        Refusals(Rows::new(limits.report_rows()))
    }

    fn command(&mut self, record: &Record, command: &Command) {
        let Some((kind, what, close)) = classify(&command.action) else { return };
        let reason = close.reason.as_ref();
        let named = |own: &Option<Name>, noun| own.clone().or_else(|| rabbitmq::named(reason?, noun).map(Name::from));
        let new = || Refusal {
            kind,
            what,
            server: record.client.server,
            evidence: Evidence::of(record),
            reason: reason.cloned(),
            has_other_reasons: false,
            queue: named(&command.names.queue, "queue"),
            exchange: named(&command.names.exchange, "exchange"),
        };
        let cause = (kind, (kind == FindingKind::BrokerError).then(|| (close.error, fix(reason))));
        let (_, refusal) = self.0.entry((Party::key(&record.client), cause), new);
        refusal.evidence.add(record.stamp);
        refusal.has_other_reasons |= refusal.reason.as_ref() != reason;
    }
}

impl Observer for Refusals {
    fn observe(&mut self, record: &Record) {
        if let Some(command) = record.command() {
            self.command(record, command);
        }
    }
}

impl Detector for Refusals {
    fn poll(&self, context: &Context<'_>, findings: &mut Vec<Finding>) {
        for Refusal { kind, what, server, evidence, reason, has_other_reasons, queue, exchange } in
            self.0.all.iter().cloned()
        {
            // A node that stops or starts turns clients away in many words.
            let may_be_passing = kind == FindingKind::BrokerError || reason.is_none();
            if may_be_passing && evidence.is_explained(context.outages, server) {
                continue;
            }
            let (verb, advice) = match kind {
                FindingKind::LoginRefused => {
                    ("refused", "Give this host the current password or token; the broker's log says why.")
                }
                FindingKind::AccessRefused => {
                    ("closed", "Compare what it needs with rabbitmqctl list_user_permissions.")
                }
                _ => ("closed", fix(reason.as_ref())),
            };
            let verb = if what == "request" { "refused" } else { verb };
            let why = match &reason {
                Some(reason) => format!("{}: {reason}", if has_other_reasons { ", the first with" } else { "" }),
                None => " by hanging up, as it does with clients that cannot be told why.".into(),
            };
            let text = format!("The broker {verb} {} of {}{why}", counted(evidence.count, what), evidence.party);
            let next = format!(" --client {} --events problem", evidence.party.ip);
            findings.push(Finding {
                is_certain: reason.is_some(),
                queue,
                exchange,
                next,
                ..Finding::new(kind, evidence, text, advice)
            });
        }
    }

    fn left_out(&self) -> u64 {
        self.0.left_out
    }
}
