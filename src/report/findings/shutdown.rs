//! One finding for each time that a broker went down.

use serde_json::json;

use super::finding::{Evidence, Finding, listed};
use super::kind::FindingKind;
use crate::export::words::{counted, duration};
use crate::report::outages::{Outage, Sign};

pub(super) fn finding(outage: &Outage) -> Finding {
    let Outage { sign, servers, client, began, last_close, ended, connections, parties, failed_tries } = outage;
    let (verb, advice) = match sign {
        Sign::Shutdown => (
            "shut down",
            "If it was not planned, the broker's log and the host's journal say who stopped it. \
             Only persistent messages in durable queues outlast a restart.",
        ),
        Sign::Maintenance => (
            "went into maintenance",
            "Give clients the addresses of the other nodes, and end it with rabbitmq-upgrade revive.",
        ),
        Sign::Vanished => (
            "vanished",
            "Look in the host's journal for a crash or a kill for lack of memory. \
             Only confirmed, persistent messages in durable queues outlast that.",
        ),
    };
    let length = ended.and_then(|end| end.measured(end.moment - began.moment));
    let until = match (ended, length) {
        (Some(end), Some(length)) => format!("the next login was {} later, at {}", duration(length), end.time.clock()),
        (Some(_), None) => "it came back".into(),
        (None, _) => "no login there follows".into(),
    };
    let tries = if *failed_tries > 0 {
        format!(" {} to connect failed.", counted(*failed_tries, "try"))
    } else {
        String::new()
    };
    let text = format!(
        "The broker at {} {verb} at {}; {until}. It cut off {}: {}.{tries}",
        listed(servers.iter()),
        began.time.clock(),
        counted(*connections, "connection"),
        listed(parties.iter())
    );
    let mut evidence = Evidence::new(client, *began);
    for stamp in [Some(*began), Some(*last_close), *ended].into_iter().flatten() {
        evidence.add(stamp);
    }
    evidence.count = *connections;
    Finding {
        is_certain: *sign != Sign::Vanished,
        is_over: ended.is_some(),
        others: parties.iter().cloned().collect(),
        details: json!({"servers": servers, "down_us": length.map(|length| length / 1000)}),
        next: " --show connections".into(),
        ..Finding::new(FindingKind::BrokerShutdown, evidence, text, advice)
    }
}
