//! Logins, channels and connections that the broker refuses or closes over an error.

use super::{Evidence, Finding, Kind};
use crate::export::words::counted;
use crate::model::{Action, Command, Limits, Name, Record, rabbitmq};
use crate::report::party::Party;
use crate::report::rows::{Rows, hash};

const ACCESS_REFUSED: u64 = 403;
const NOT_FOUND: u64 = 404;
const NOT_ALLOWED: u64 = 530;

pub(super) struct Refusals(Rows<Refusal>);

struct Refusal {
    kind: Kind,
    what: &'static str,
    evidence: Evidence,
    /// The broker's words, the first time.
    reason: Option<Name>,
    has_other_reasons: bool,
    queue: Option<Name>,
    exchange: Option<Name>,
}

/// The nearest reply code to an error condition of AMQP 1.0.
fn code_of(condition: &[u8]) -> u64 {
    match condition {
        b"amqp:unauthorized-access" => ACCESS_REFUSED,
        b"amqp:not-found" => NOT_FOUND,
        b"amqp:not-allowed" => NOT_ALLOWED,
        other => hash(other),
    }
}

impl Refusals {
    pub(super) fn new(limits: Limits) -> Refusals {
        Refusals(Rows::new(limits.report_rows()))
    }

    pub(super) fn command(&mut self, record: &Record, Command { action, fields, trouble, .. }: &Command) {
        let code = fields.number("reply_code").or(fields.text("condition").map(|condition| code_of(condition)));
        let reason = fields.text("reply_text");
        // A passive declaration is how clients ask whether something exists.
        let is_probe =
            code == Some(NOT_FOUND) && fields.word("method").is_some_and(|method| method.ends_with(".declare"));
        let (kind, what) = match (action, code) {
            (Action::ConnectionRefused, Some(NOT_ALLOWED)) => (Kind::AccessRefused, "connection"),
            (Action::ConnectionRefused, _) => (Kind::LoginRefused, "login"),
            _ if !trouble || !fields.is("by", "broker") || is_probe => return,
            (Action::ChannelClose, Some(ACCESS_REFUSED)) => (Kind::AccessRefused, "channel"),
            (Action::ChannelClose, Some(_)) => (Kind::BrokerError, "channel"),
            (Action::Cancel | Action::SenderDetach, Some(ACCESS_REFUSED)) => (Kind::AccessRefused, "link"),
            (Action::Cancel | Action::SenderDetach, Some(_)) => (Kind::BrokerError, "link"),
            (Action::ConnectionClose, Some(_)) => (Kind::BrokerError, "connection"),
            _ => return,
        };
        let named = |noun| fields.text(noun).cloned().or_else(|| rabbitmq::named(reason?, noun).map(Name::from));
        let new = || Refusal {
            kind,
            what,
            evidence: Evidence::of(record),
            reason: reason.cloned(),
            has_other_reasons: false,
            queue: named("queue"),
            exchange: named("exchange"),
        };
        let cause = (kind, code.filter(|_| kind == Kind::BrokerError));
        if let Some((_, refusal)) = self.0.entry((Party::key(&record.client), cause), new) {
            refusal.evidence.add(record.stamp);
            refusal.has_other_reasons |= refusal.reason.as_ref() != reason;
        }
    }

    /// Counts the records that it had no room for.
    pub(super) fn finish(self, findings: &mut Vec<Finding>) -> u64 {
        for Refusal { kind, what, evidence, reason, has_other_reasons, queue, exchange } in self.0.all {
            let (verb, advice) = match kind {
                Kind::LoginRefused => {
                    ("refused", "Give this host the current password or token; the broker's log says why.")
                }
                Kind::AccessRefused => ("closed", "Compare what it needs with rabbitmqctl list_user_permissions."),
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
        self.0.left_out
    }
}
