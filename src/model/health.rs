//! Everything that the capture lacks or a stage had to leave out. Each stage keeps its own
//! account; they are added up for the summary.

use std::collections::BTreeMap;

use super::Timestamp;

/// A bound that a run can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Limit {
    Fragments,
    Connections,
    Sessions,
    ReorderedBytes,
    UnfinishedBytes,
    KeptBody,
    WaitingRecords,
    UnsettledMessages,
    LateOutcomes,
    LinkIndex,
    IdleQueues,
    Topology,
    Vhosts,
    ReportRows,
}

impl Limit {
    /// Gives its label in the metrics.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Limit::Fragments => "fragments",
            Limit::Connections => "connections",
            Limit::Sessions => "sessions",
            Limit::ReorderedBytes => "reordered-bytes",
            Limit::UnfinishedBytes => "unfinished-bytes",
            Limit::KeptBody => "kept-body",
            Limit::WaitingRecords => "waiting-records",
            Limit::UnsettledMessages => "unsettled-messages",
            Limit::LateOutcomes => "late-outcomes",
            Limit::LinkIndex => "link-index",
            Limit::IdleQueues => "idle-queues",
            Limit::Topology => "topology",
            Limit::Vhosts => "vhosts",
            Limit::ReportRows => "report-rows",
        }
    }

    /// Says what reaching the limit cost, in words that follow a count.
    pub(crate) fn consequence(self) -> &'static str {
        match self {
            Limit::Fragments => "fragmented IP packets were given up",
            Limit::Connections => "idle TCP connections were forgotten",
            Limit::Sessions => "connections had their channels and consumers forgotten",
            Limit::ReorderedBytes => "holes in TCP streams were given up before they could be filled",
            Limit::UnfinishedBytes => "connections had their unfinished messages cut short",
            Limit::KeptBody => "bodies were kept, searched or unpacked only in part",
            Limit::WaitingRecords => "records were written before their wait for an outcome was over",
            Limit::UnsettledMessages => "unsettled messages were no longer followed",
            Limit::LateOutcomes => "outcomes came too late for the summary and the views, which count an earlier one",
            Limit::LinkIndex => "old publishes were forgotten, and later deliveries cannot name them",
            Limit::IdleQueues => "times the deleted and unused queues were forgotten, which leaves some links open",
            Limit::Vhosts => "connections were not routed or matched by vhost, as there were too many vhosts",
            Limit::Topology => "times the queues and bindings seen so far were forgotten",
            Limit::ReportRows => "records were left out of a summary or view",
        }
    }
}

macro_rules! health {
    ($($(#[$doc:meta])* $counter:ident,)*) => {
        #[derive(Clone, Debug, Default)]
        pub(crate) struct Health {
            $($(#[$doc])* pub(crate) $counter: u64,)*
            /// Packets of a link type that cannot be read are counted here, by that type.
            pub(crate) unknown_links: BTreeMap<u16, u64>,
            pub(crate) limits: BTreeMap<Limit, u64>,
            /// Each sentence names a file that could not be read to its end.
            pub(crate) damaged_files: Vec<String>,
            /// Each sentence names something that the run allowed for.
            pub(crate) remarks: Vec<String>,
            /// The earliest and the latest packet had these times.
            pub(crate) period: Option<[Timestamp; 2]>,
        }

        impl Health {
            pub(crate) fn absorb(&mut self, other: Health) {
                $(self.$counter = self.$counter.saturating_add(other.$counter);)*
                for (link, count) in other.unknown_links {
                    *self.unknown_links.entry(link).or_default() += count;
                }
                for (limit, count) in other.limits {
                    self.reached(limit, count);
                }
                self.damaged_files.extend(other.damaged_files);
                self.remarks.extend(other.remarks);
                self.period = self.period.or(other.period);
            }
        }
    };
}

health! {
    packets,
    /// The kernel dropped these packets before they could be looked at.
    dropped_packets,
    /// The proxy relayed these reads while the analysis had no room for them.
    untraced_reads,
    /// A snap length shortened these packets.
    cut_packets,
    /// The headers of these packets make no sense.
    unreadable_packets,
    clock_steps,
    /// These packets were stored without a time.
    untimed_packets,
    scrubbed_files,
    /// These snapshots of the broker were read.
    snapshots,
    tcp_connections,
    /// These connections use TLS on ports where no AMQP was seen.
    other_tls_connections,
    /// These connections use TLS on an AMQP port, and no key opens them.
    encrypted_connections,
    unsupported_connections,
    /// These connections are encrypted or speak another protocol, and may have carried messages.
    unread_connections,
    amqp_connections,
    joined_late,
    /// The user of these AMQP connections is unknown.
    unnamed_connections,
    /// These connections have their user from a snapshot that is older than the capture.
    presumed_connections,
    one_way_connections,
    /// These connections lead from a proxy to the broker, and repeat a client's connection.
    paired_legs,
    /// These connections were captured both before and after the translation of their addresses.
    translated_connections,
    /// These connections greet the broker and never log in.
    health_checks,
    gaps,
    gap_bytes,
    malformed_frames,
    incomplete_messages,
    /// `--decode` could not unpack these bodies.
    undecodable_bodies,
    /// These bodies were searched as they were sent, though they are packed.
    packed_bodies,
    /// These messages are the broker's own, or this tool's.
    system_messages,
    /// The rules say not to trace these messages.
    untraced_messages,
    collected_spans,
    /// These bodies were on the queue of spans, but are not span lists.
    foreign_span_bodies,
    /// A sink did not take these records or spans.
    undelivered,
    /// The interface or the file of `-w` failed, so the run must not end as a success.
    failures,
}

impl Health {
    pub(crate) fn reached(&mut self, limit: Limit, count: u64) {
        if count > 0 {
            *self.limits.entry(limit).or_default() += count;
        }
    }

    /// Says whether something was lost or malformed, which is what `--strict` fails on.
    pub(crate) fn is_damaged(&self) -> bool {
        let losses = [
            self.dropped_packets,
            self.untraced_reads,
            self.gaps,
            self.malformed_frames,
            self.incomplete_messages,
            self.one_way_connections,
            self.encrypted_connections,
            self.unsupported_connections,
            self.undelivered,
        ];
        losses.iter().any(|&count| count > 0) || !self.damaged_files.is_empty() || !self.unknown_links.is_empty()
    }
}

/// Takes a line for standard error while the run goes on. It must not block.
pub(crate) type Warn = std::sync::Arc<dyn Fn(String) + Send + Sync>;
