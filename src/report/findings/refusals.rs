//! Logins, channels and connections that the broker refuses or closes over an error.

use super::detector::Detector;
use super::finding::{Evidence, Finding, FindingKind};
use crate::export::words::counted;
use crate::model::{Action, Close, Command, ErrorCode, Health, Limits, Name, Peer, Record, rabbitmq};
use crate::outcome::Observer;
use crate::report::party::Party;
use crate::report::rows::Rows;

pub(super) struct Refusals(Rows<Refusal>);

#[derive(Clone)]
struct Refusal {
    kind: FindingKind,
    what: &'static str,
    evidence: Evidence,
    /// The broker gave this reason the first time.
    reason: Option<Name>,
    has_other_reasons: bool,
    queue: Option<Name>,
    exchange: Option<Name>,
}

/// Gives the kind of finding that a close belongs to, and the word for what was closed.
fn classify(action: &Action) -> Option<(FindingKind, &'static str, &Close)> {
    let (what, close) = match action {
        Action::ConnectionRefused(close) if close.error == Some(ErrorCode::NotAllowed) => {
            return Some((FindingKind::AccessRefused, "connection", close));
        }
        Action::ConnectionRefused(close) => return Some((FindingKind::LoginRefused, "login", close)),
        Action::ConnectionClose(close) => ("connection", close),
        Action::ChannelClose(close) => ("channel", close),
        Action::Cancel { close, .. } | Action::SenderDetach(close) => ("link", close),
        _ => return None,
    };
    let kind = match close.error.filter(|_| close.by == Peer::Broker)? {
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
            evidence: Evidence::of(record),
            reason: reason.cloned(),
            has_other_reasons: false,
            queue: named(&command.names.queue, "queue"),
            exchange: named(&command.names.exchange, "exchange"),
        };
        let cause = (kind, close.error.filter(|_| kind == FindingKind::BrokerError));
        if let Some((_, refusal)) = self.0.entry((Party::key(&record.client), cause), new) {
            refusal.evidence.add(record.stamp);
            refusal.has_other_reasons |= refusal.reason.as_ref() != reason;
        }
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
    fn poll(&self, _: &Health, findings: &mut Vec<Finding>) {
        for Refusal { kind, what, evidence, reason, has_other_reasons, queue, exchange } in self.0.all.iter().cloned() {
            let (verb, advice) = match kind {
                FindingKind::LoginRefused => {
                    ("refused", "Give this host the current password or token; the broker's log says why.")
                }
                FindingKind::AccessRefused => {
                    ("closed", "Compare what it needs with rabbitmqctl list_user_permissions.")
                }
                _ => ("closed", "Mend what the broker's words name. Whatever followed on that channel was discarded."),
            };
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
