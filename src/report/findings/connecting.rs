//! Connections that fail or end for a cause that no peer puts into words.

use std::net::SocketAddr;

use serde_json::json;

use super::detector::{Context, Detector};
use super::finding::{Evidence, Finding};
use super::kind::FindingKind;
use crate::export::words::counted;
use crate::model::{Action, Fault, Limits, Peer, Record};
use crate::outcome::Observer;
use crate::report::party::Party;
use crate::report::rows::{Row, Rows};

pub(super) struct Faults {
    rows: Rows<Failure>,
    /// A client has logged in over loopback.
    has_local_login: bool,
}

struct Failure {
    fault: Fault,
    server: SocketAddr,
    proxy: Option<SocketAddr>,
    evidence: Evidence,
}

impl Row for Failure {
    fn records(&self) -> u64 {
        self.evidence.count
    }
}

fn kind_and_advice(fault: &Fault) -> (FindingKind, &'static str) {
    match fault {
        Fault::PortClosed => (
            FindingKind::ConnectionRefused,
            "Nothing listens there, or a firewall rejects it. Compare the address with rabbitmq-diagnostics listeners.",
        ),
        Fault::NoGreeting => (
            FindingKind::NoBroker,
            "A balancer or port forwarder has no broker behind it: check its backends. \
             A broker with proxy_protocol = true does the same to a client that comes directly.",
        ),
        Fault::TlsToPlain => (FindingKind::WrongPort, "Use the port for TLS, usually 5671, or amqp:// for this one."),
        Fault::PlainToTls => (FindingKind::WrongPort, "Turn TLS on in the client (amqps://), or use the plain port."),
        Fault::PlainToHttp => (FindingKind::WrongPort, "That may be the management port. AMQP is usually on 5672."),
        Fault::ProxyHeader => (
            FindingKind::ProxyHeader,
            "Set proxy_protocol = true in rabbitmq.conf, or have the balancer stop sending the header.",
        ),
        Fault::Tune { maximum: None, .. } => (
            FindingKind::TuneRefused,
            "Set the client's frame_max to 131072, or update its library. The password was accepted.",
        ),
        Fault::Tune { .. } => (
            FindingKind::TuneRefused,
            "Keep the client's setting from 1 to the broker's limit, or raise that. The password was accepted.",
        ),
        Fault::HeaderTooLarge { .. } => (
            FindingKind::HeaderTooLarge,
            "Headers cannot be split over frames. Move the data into the body, or raise the client's frame_max.",
        ),
    }
}

impl Faults {
    pub(super) fn new(limits: Limits) -> Faults {
        Faults { rows: Rows::new(limits.report_rows()), has_local_login: false }
    }
}

impl Observer for Faults {
    fn observe(&mut self, record: &Record) {
        let Some(command) = record.command() else { return };
        let client = &record.client;
        self.has_local_login |= matches!(command.action, Action::ConnectionOpen) && client.server.ip().is_loopback();
        let (Action::ConnectionRefused(close) | Action::ConnectionClose(close)) = &command.action else { return };
        let Some(fault) = close.fault.as_deref() else { return };
        let queue = if let Fault::HeaderTooLarge { queue, .. } = fault { queue.as_ref() } else { None };
        let new = || Failure {
            fault: fault.clone(),
            server: client.server,
            proxy: client.proxy,
            evidence: Evidence::of(record),
        };
        let (_, failure) =
            self.rows.entry((Party::key(client), client.server, std::mem::discriminant(fault), queue), new);
        failure.evidence.add(record.stamp);
    }
}

impl Detector for Faults {
    fn poll(&self, context: &Context<'_>, findings: &mut Vec<Finding>) {
        for Failure { fault, server, proxy, evidence } in &self.rows.all {
            // The name localhost has two addresses, which clients try one after the other.
            let is_detour = *fault == Fault::PortClosed && server.ip().is_loopback() && self.has_local_login;
            let is_gone = matches!(fault, Fault::PortClosed | Fault::NoGreeting);
            if is_detour || (is_gone && evidence.is_explained(context.outages, *server)) {
                continue;
            }
            let (kind, advice) = kind_and_advice(fault);
            let party = &evidence.party;
            let via = proxy.map(|proxy| format!(" by way of {}", proxy.ip())).unwrap_or_default();
            let (text, queue) = match fault {
                Fault::HeaderTooLarge { from, queue, .. } => {
                    let what = match (from, queue) {
                        (Peer::Client, _) => "a publish".into(),
                        (Peer::Broker, None) => "a delivery".into(),
                        (Peer::Broker, Some(queue)) => format!("a delivery from {queue}"),
                    };
                    (
                        format!("{party} lost {} over {what}: {fault}.", counted(evidence.count, "connection")),
                        queue.clone(),
                    )
                }
                _ => (
                    format!(
                        "{party} could not connect to {server}{via} ({}): {fault}.",
                        counted(evidence.count, "try")
                    ),
                    None,
                ),
            };
            findings.push(Finding {
                // An older broker takes a smaller frame, and may have hung up for another cause.
                is_certain: !matches!(fault, Fault::Tune { maximum: None, .. } | Fault::ProxyHeader),
                queue,
                details: json!({"servers": [server], "proxy_ip": proxy.map(|proxy| proxy.ip())}),
                next: format!(" --client {} --events problem", party.ip),
                ..Finding::new(kind, evidence.clone(), text, advice)
            });
        }
    }

    fn left_out(&self) -> u64 {
        self.rows.left_out
    }
}
