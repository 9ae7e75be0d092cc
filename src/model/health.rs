//! Everything that the capture lacks or a stage had to leave out. Each stage keeps its own
//! account; they are added up for the summary.

use std::collections::BTreeMap;

/// A bound that a run can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Limit {
    Fragments,
    Connections,
    ReorderedBytes,
    UnfinishedBytes,
    KeptBody,
    WaitingRecords,
    UnsettledMessages,
    LateOutcomes,
    LinkIndex,
    Topology,
    ReportRows,
}

impl Limit {
    /// What reaching it cost, to follow a count.
    pub(crate) fn consequence(self) -> &'static str {
        match self {
            Limit::Fragments => "fragmented IP packets were given up",
            Limit::Connections => "idle TCP connections were forgotten",
            Limit::ReorderedBytes => "holes in TCP streams were given up before they could be filled",
            Limit::UnfinishedBytes => "connections had their unfinished messages cut short",
            Limit::KeptBody => "bodies were kept, searched or unpacked only in part",
            Limit::WaitingRecords => "records were written before their wait for an outcome was over",
            Limit::UnsettledMessages => "unsettled messages were no longer followed",
            Limit::LateOutcomes => "outcomes came too late for the summary and the views, which count an earlier one",
            Limit::LinkIndex => "old publishes were forgotten, and later deliveries cannot name them",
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
            /// Packets by link type, where that type cannot be read.
            pub(crate) unknown_links: BTreeMap<u16, u64>,
            pub(crate) limits: BTreeMap<Limit, u64>,
            /// Sentences about files that could not be read to their end.
            pub(crate) damaged_files: Vec<String>,
            /// Sentences about things that were allowed for.
            pub(crate) remarks: Vec<String>,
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
            }
        }
    };
}

health! {
    packets,
    /// Dropped by the kernel before they could be looked at.
    dropped_packets,
    /// Relayed by the proxy while the analysis had no room for them.
    untraced_reads,
    /// Shortened by a snap length.
    cut_packets,
    /// With headers that make no sense.
    unreadable_packets,
    clock_steps,
    tcp_connections,
    /// TLS on ports where no AMQP was seen.
    other_tls_connections,
    /// TLS on an AMQP port that no key opens.
    encrypted_connections,
    unsupported_connections,
    amqp_connections,
    joined_late,
    /// AMQP connections whose user is unknown.
    unnamed_connections,
    one_way_connections,
    /// Connections from a proxy to the broker that repeat a client's connection.
    paired_legs,
    /// Connections that greet the broker and never log in.
    health_checks,
    gaps,
    gap_bytes,
    malformed_frames,
    incomplete_messages,
    /// Bodies that `--decode` could not unpack.
    undecodable_bodies,
    /// Messages of the broker's own, or of this tool's.
    system_messages,
    /// Messages that the rules say not to trace.
    untraced_messages,
    collected_spans,
    /// Bodies on the queue of spans that are no span list.
    foreign_span_bodies,
    /// Records or spans that a sink did not take.
    undelivered,
}

impl Health {
    pub(crate) fn reached(&mut self, limit: Limit, count: u64) {
        if count > 0 {
            *self.limits.entry(limit).or_default() += count;
        }
    }

    /// Whether something was lost or malformed: what `--strict` fails on.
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
