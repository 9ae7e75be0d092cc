//! How `--memory` is shared out. Budgets count logical bytes, so results do not depend on the allocator.

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    memory: usize,
}

impl Limits {
    pub(crate) const DEFAULT_MEMORY: usize = 512 << 20;
    pub(crate) const LEAST_MEMORY: usize = 16 << 20;
    /// Tables, arrays and lists may nest this deep. Brokers set no limit; real headers stay under ten.
    pub(crate) const NESTING: usize = 64;
    /// A frame that must be read whole may be this long. RabbitMQ's default `frame_max` is 128 KiB.
    pub(crate) const BUFFERED_FRAME: usize = 16 << 20;
    /// The headers of a STOMP frame, and all of an MQTT packet but the body of a PUBLISH, may be this long.
    pub(crate) const BUFFERED_CONTROL: usize = 1 << 20;
    /// A WebSocket message or a sub-entry of a stream is unpacked to at most this size.
    pub(crate) const UNPACKED: usize = 16 << 20;
    /// A body frame may be this long, which is RabbitMQ's largest message in one piece.
    pub(crate) const BODY_FRAME: usize = 512 << 20;
    /// A body is read as JSON only up to this size, as its tree can take thirty times as much.
    pub(crate) const JSON_BODY: usize = 4 << 20;

    pub(crate) fn new(memory: usize) -> Limits {
        Limits { memory: memory.max(Limits::LEAST_MEMORY) }
    }

    pub(crate) fn memory(self) -> usize {
        self.memory
    }

    /// Limits the records that wait for their outcome.
    pub(crate) fn waiting_bytes(self) -> usize {
        self.memory / 4
    }

    /// Limits the messages whose outcome may still come.
    pub(crate) fn unsettled_messages(self) -> usize {
        self.memory / 1024
    }

    /// Limits the publishes that a delivery can be linked to.
    pub(crate) fn indexed_publishes(self) -> usize {
        self.memory / 768
    }

    /// Limits the queues, exchanges and bindings in the model of the broker.
    pub(crate) fn topology_entries(self) -> usize {
        self.memory / 2048
    }

    /// Limits the vhosts in that model.
    pub(crate) fn vhosts(self) -> usize {
        self.memory / 16384
    }

    /// Limits the routes that are remembered so that they need not be found again.
    pub(crate) fn cached_route_bytes(self) -> usize {
        self.memory / 32
    }

    /// This is for counting messages into queues with a length limit, and for the links of streams.
    pub(crate) fn queue_history_bytes(self) -> usize {
        self.topology_entries() * 128
    }

    pub(crate) fn connections(self) -> usize {
        self.memory / 4096
    }

    /// Limits the channels, consumers and links of all connections together.
    pub(crate) fn session_bytes(self) -> usize {
        self.memory / 2
    }

    /// Limits the secrets from pcapng and from growing key logs.
    pub(crate) fn tls_secrets(self) -> usize {
        self.memory / 2048
    }

    pub(crate) fn key_log_bytes(self) -> usize {
        self.memory / 4
    }

    /// Limits what is kept of the starts of connections that may be the two legs of a proxy.
    pub(crate) fn pairing_bytes(self) -> usize {
        self.memory / 16
    }

    /// Limits the segments behind holes, on all connections together.
    pub(crate) fn reordered_bytes(self) -> usize {
        self.memory / 16
    }

    /// Limits the frames and messages that have begun and not ended, on all connections together.
    pub(crate) fn unfinished_bytes(self) -> usize {
        self.memory / 2
    }

    /// Limits the part of one body that is kept for printing, searching or unpacking.
    pub(crate) fn kept_body_bytes(self) -> usize {
        self.memory / 4
    }

    /// Limits what the proxy has relayed and the analysis has not taken yet.
    pub(crate) fn relay_backlog_bytes(self) -> usize {
        self.memory / 8
    }

    /// Limits the JSON of one snapshot.
    pub(crate) fn snapshot_bytes(self) -> usize {
        self.memory / 8
    }

    /// Limits the packets that wait for a snapshot in memory. More go to a temporary file.
    pub(crate) fn spool_bytes(self) -> usize {
        self.memory / 8
    }

    pub(crate) fn spool_file_bytes(self) -> u64 {
        (self.memory as u64).saturating_mul(8)
    }

    /// Limits what a sink has not taken yet.
    pub(crate) fn sink_backlog_bytes(self) -> usize {
        self.memory / 8
    }

    /// Limits the wills that wait for their delay to end.
    pub(crate) fn will_bytes(self) -> usize {
        self.memory / 32
    }

    /// Limits the journeys that may get more deliveries.
    pub(crate) fn journey_bytes(self) -> usize {
        self.memory / 8
    }

    /// Limits the copies of `pending` messages, which views and findings keep until the outcome comes.
    pub(crate) fn pending_bytes(self) -> usize {
        self.memory / 4
    }

    /// Limits their copies of the latest messages whose outcome is not expected to change, but can.
    pub(crate) fn revisable_bytes(self) -> usize {
        self.memory / 32
    }

    /// Limits the connections of an extract.
    pub(crate) fn extracted_connections(self) -> usize {
        self.memory / 2048
    }

    /// Limits what an extract keeps of its TCP connections, and of the holes in their streams.
    pub(crate) fn extracted_bytes(self) -> usize {
        self.memory / 2
    }

    /// Limits the messages of an extract that get a comment.
    pub(crate) fn packet_comments(self) -> usize {
        self.memory / 1024
    }

    /// Limits the rows of a summary, view or finding.
    pub(crate) fn report_rows(self) -> usize {
        self.memory / 16384
    }
}

impl Default for Limits {
    fn default() -> Limits {
        Limits::new(Limits::DEFAULT_MEMORY)
    }
}

/// Parses a size. A bare K, M or G is binary, as with other tools' memory flags.
pub(crate) fn byte_count(text: &str) -> Option<usize> {
    let binary = if text.ends_with(['k', 'K', 'm', 'M', 'g', 'G']) { "iB" } else { "" };
    format!("{text}{binary}").parse::<bytesize::ByteSize>().ok()?.0.try_into().ok()
}

/// Parses how much of a body to keep: a size, or `all`.
pub(crate) fn payload_size(text: &str) -> Option<usize> {
    if text == "all" { Some(usize::MAX) } else { byte_count(text) }
}
