//! How far to trust the capture: a sentence for each thing that it lacks, with the remedy.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use crate::export::words::{counted, size};
use crate::model::{Action, Event, Fault, Health, Limit, Record, StallCause};
use crate::transport::packet::link_name;

const NAMED_AT_MOST: usize = 4;

#[derive(Default)]
pub(crate) struct Trust {
    /// This counts the connections of each protocol that is not read.
    unsupported: BTreeMap<&'static str, u64>,
    encrypted: BTreeSet<String>,
    obstacles: BTreeSet<&'static str>,
    /// So many connections got no further than a greeting.
    failed: u64,
    /// This broker has a connection whose login was not seen.
    unnamed_broker: Option<IpAddr>,
    /// The user gave the broker's lists, so advice to give them would not help.
    has_lists: bool,
}

impl Trust {
    pub(crate) fn new(has_lists: bool) -> Trust {
        Trust { has_lists, ..Trust::default() }
    }

    pub(crate) fn observe(&mut self, record: &Record) {
        let Event::Command(command) = &record.event else { return };

        match &command.action {
            Action::Unsupported { reason } => {
                *self.unsupported.entry(reason).or_default() += 1;
            }
            Action::Encrypted { reason, server_name } => {
                let name = server_name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
                if self.encrypted.len() < NAMED_AT_MOST {
                    self.encrypted.insert(format!("{}{name}", record.client.server));
                }
                self.obstacles.insert(reason);
            }
            Action::ConnectionRefused(close) => {
                self.failed +=
                    u64::from(close.fault.as_deref().is_some_and(|fault| !matches!(fault, Fault::Tune { .. })));
            }
            Action::Stalled(stall) => self.failed += u64::from(stall.cause == StallCause::NoAnswer),
            Action::ConnectionJoined => {
                self.unnamed_broker.get_or_insert(record.client.server.ip());
            }
            _ => {}
        }
    }

    pub(crate) fn sentences(&self, health: &Health) -> Vec<String> {
        let mut lines = health.damaged_files.clone();
        let mut say = |count: u64, noun: &str, rest: &str| {
            if count > 0 {
                lines.push(format!("{} {rest}", counted(count, noun)));
            }
        };
        say(
            health.dropped_packets,
            "packet",
            "dropped while capturing. Use a narrower capture filter, or with tcpdump a larger buffer (-B 65536).",
        );
        say(
            health.untraced_reads,
            "read",
            "relayed but not traced, as the output fell behind. Raise --memory, or write less.",
        );
        say(health.cut_packets, "packet", "cut short by a snap length. Capture with tcpdump -s 0.");
        say(health.unreadable_packets, "packet", "with headers that make no sense, left out.");
        for (link, &count) in &health.unknown_links {
            say(
                count,
                "packet",
                &format!(
                    "of {}, which cannot be read. Capture on an Ethernet interface or on `any`.",
                    link_name(*link)
                ),
            );
        }
        let gaps = format!(
            "in connections to the broker, {} in all. What lay in them is missing; see the capture.gap records.",
            size(health.gap_bytes)
        );
        say(health.gaps, "gap", &gaps);
        say(health.incomplete_messages, "message", "captured only in part, and marked incomplete.");
        say(health.malformed_frames, "malformed frame", "skipped; see the capture.malformed records.");
        say(
            health.one_way_connections,
            "connection",
            "captured in one direction only, so outcomes are unknown. Capture both.",
        );
        say(health.encrypted_connections, "connection", &self.key_advice());
        say(health.unsupported_connections, "connection", &self.unsupported_advice(health));
        say(health.unnamed_connections, "connection", &self.unnamed_advice(health));
        say(
            health.presumed_connections,
            "connection",
            "named by a snapshot that is older than the capture. Another client may have got the same port since.",
        );
        say(health.packed_bodies, "message", "searched with a packed body. Add --decode to search what it holds.");
        say(health.undecodable_bodies, "message", "could not be unpacked by content_encoding, and searched as sent.");
        say(
            health.clock_steps,
            "step",
            "back of the capturing clock; times are as recorded, and order is that of the file.",
        );
        say(
            health.untimed_packets,
            "packet",
            "stored without a time (pcapng simple packet blocks). From the first of them on, no duration is given, \
             and findings, charts and filters that need time cannot be relied on.",
        );
        for (limit, count) in &health.limits {
            lines.push(format!("Limit reached: {count} {}. Raise --memory.", limit.consequence()));
        }
        lines.extend(health.remarks.iter().cloned());
        if health.amqp_connections + health.encrypted_connections + health.unsupported_connections == 0 {
            lines.push(why_no_amqp(health));
        } else if lines.is_empty() {
            let how = if health.joined_late == 0 {
                "seen from login".into()
            } else {
                format!("({} joined late)", health.joined_late)
            };
            let connections = counted(health.amqp_connections.saturating_sub(self.failed), "connection");
            let failed =
                if self.failed > 0 { format!(", {} that failed to connect", self.failed) } else { String::new() };
            lines.push(format!("Capture complete: {connections} {how}{failed}, no gaps."));
        }
        let left_out = [
            (
                health.scrubbed_files,
                "file",
                "scrubbed: bodies and the values of headers are stand-ins, not what was sent.",
            ),
            (health.paired_legs, "connection", "from a proxy to a broker left out, as each repeats a client's."),
            (health.translated_connections, "connection", "captured before and after NAT, and counted once."),
            (health.health_checks, "health check", "left out: they connect and never log in."),
            (
                health.other_tls_connections * health.amqp_connections.min(1),
                "TLS connection",
                "on other ports could not be opened.",
            ),
            (health.system_messages, "message", "of the broker's or this tool's own left out; --system shows them."),
            (health.untraced_messages, "message", "left out by --rules."),
            (health.collected_spans, "span", "of the applications' own passed on."),
            (
                health.foreign_span_bodies,
                "message",
                "on the queue of spans skipped: no list of Zipkin v2 spans in JSON.",
            ),
        ];
        for (count, noun, rest) in left_out {
            if count > 0 {
                lines.push(format!("{} {rest}", counted(count, noun)));
            }
        }
        lines
    }

    fn unsupported_advice(&self, health: &Health) -> String {
        let protocols: Vec<String> = self.unsupported.iter().map(|(name, count)| format!("{name} ({count})")).collect();
        let has_carried_messages = health.unread_connections > health.encrypted_connections;
        let cost = if has_carried_messages { " Messages that they sent or took are not shown." } else { "" };
        format!("left out as unsupported: {}.{cost} --show connections lists the clients.", protocols.join(", "))
    }

    fn key_advice(&self) -> String {
        let servers = self.encrypted.iter().cloned().collect::<Vec<_>>().join(", ");
        let obstacles = self.obstacles.iter().copied().collect::<Vec<_>>().join("; ");
        format!(
            "to {servers} in TLS, which cannot be read: {obstacles}.\n  \
             While they are still open, add --rabbitmqctl --tls-keys on the broker's host. Or have the clients log \
             their keys\n  \
             (tls.md in the manual says how), and add --keylog FILE. --show connections lists the clients."
        )
    }

    fn unnamed_advice(&self, health: &Health) -> String {
        if self.unnamed_broker.is_some() && health.limits.contains_key(&Limit::Connections) {
            return "without a known user. Open connections had to be forgotten, and their logins with them: raise \
                --memory.\n  Any that are still unnamed then are older than the capture."
                .into();
        }
        let host = match self.unnamed_broker {
            Some(_) if self.has_lists || health.snapshots > 0 => {
                return "without a known user: the login was not captured, and the broker's lists name none.\n  \
                        A list holds only the connections that are open when it is made, at the addresses that the broker sees,\n  \
                        and those of other users only if its reader has the monitoring tag."
                    .into();
            }
            Some(IpAddr::V6(ip)) => format!("[{ip}]"),
            Some(ip) => ip.to_string(),
            None => return "without a known user: the capture does not show one in the login.".into(),
        };
        format!(
            "without a known user, as the login was not captured. While they are still open, add --rabbitmqctl\n  \
             on the broker's host, or\n    \
             --management http://USER:PASSWORD@{host}:15672\n  \
             or save the broker's lists for --connections and --consumers:\n    \
             curl -u USER http://{host}:15672/api/connections > connections.json\n    \
             curl -u USER http://{host}:15672/api/consumers > consumers.json"
        )
    }
}

fn why_no_amqp(health: &Health) -> String {
    let packets = counted(health.packets, "packet");
    let connections = counted(health.tcp_connections, "TCP connection");
    match health {
        Health { packets: 0, .. } => {
            "No AMQP found: there are no packets. Check the interface and the capture filter.".into()
        }
        Health { tcp_connections: 0, .. } => {
            format!("No AMQP found: no TCP among {packets}. Check the interface and the capture filter.")
        }
        Health { other_tls_connections: tls @ 1.., .. } => {
            format!("No AMQP found in {connections}. {tls} of them use TLS and may hide it.")
        }
        _ => format!(
            "No AMQP found in {connections} ({packets}). \
             The clients may have been idle, or may use another interface or node."
        ),
    }
}
