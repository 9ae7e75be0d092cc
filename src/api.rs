//! The library's interface: the records of a capture, one by one.

use std::collections::VecDeque;
use std::fmt;
use std::io::Read;
use std::net::SocketAddr;
use std::path::PathBuf;

use crate::capture::Input;
use crate::export::Jsonl;
use crate::filter::Inspection;
use crate::model::Limits;
use crate::pipeline::{Pace, Plan, Serial, open_files};
use crate::report::Trust;
use crate::topology::{Lists, Topic};
use crate::{export, model};

/// What to read. Several captures are merged by time, as by `amqp-pcap analyze`.
#[derive(Default)]
#[non_exhaustive]
pub struct Analysis {
    inputs: Vec<Input>,
    lists: Vec<(Topic, PathBuf)>,
    key_logs: Vec<PathBuf>,
    payload_bytes: Option<usize>,
}

/// Why an analysis cannot start: one sentence that names the file and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
#[non_exhaustive]
pub struct Error(String);

impl Analysis {
    /// An analysis of nothing yet.
    pub fn new() -> Analysis {
        Analysis::default()
    }

    /// Adds a pcap or pcapng file, plain or packed with gzip or zstd.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Analysis {
        self.inputs.push(Input::Path(path.into()));
        self
    }

    /// Adds a capture from any source. Messages about it call it `name`.
    pub fn reader(mut self, name: &str, reader: impl Read + Send + 'static) -> Analysis {
        self.inputs.push(Input::Stream { name: name.into(), reader: Box::new(reader) });
        self
    }

    /// Adds the broker's `/api/connections`, which names clients that logged in before the capture.
    pub fn connections(self, path: impl Into<PathBuf>) -> Analysis {
        self.dump(Topic::Connections, path.into())
    }

    /// Adds the broker's `/api/consumers`, which names the queues of earlier consumers.
    pub fn consumers(self, path: impl Into<PathBuf>) -> Analysis {
        self.dump(Topic::Consumers, path.into())
    }

    /// Adds the broker's `/api/definitions`, for routing.
    pub fn definitions(self, path: impl Into<PathBuf>) -> Analysis {
        self.dump(Topic::Definitions, path.into())
    }

    /// Adds an NSS key log, to open TLS.
    pub fn keylog(mut self, path: impl Into<PathBuf>) -> Analysis {
        self.key_logs.push(path.into());
        self
    }

    fn dump(mut self, topic: Topic, path: PathBuf) -> Analysis {
        self.lists.push((topic, path));
        self
    }

    /// How much of each body to keep; 256 bytes unless set.
    pub fn payload_bytes(mut self, bytes: usize) -> Analysis {
        self.payload_bytes = Some(bytes);
        self
    }

    /// Opens the files. They are read on the caller's thread, as the iterator advances.
    pub fn records(self) -> Result<Records, Error> {
        let mut lists = Lists::default();
        for (topic, path) in &self.lists {
            lists.read(*topic, path).map_err(|error| Error(error.to_string()))?;
        }
        let mut remarks = std::mem::take(&mut lists.remarks);
        let payload_bytes = self.payload_bytes.unwrap_or(Plan::PREVIEW_BYTES);
        let files = self.inputs.iter().map(Input::name).collect();
        let inspection =
            Inspection { preview_bytes: payload_bytes, limits: Limits::default(), ..Inspection::default() };
        let mut plan = Plan::new(inspection, lists, Pace::Files);
        for path in &self.key_logs {
            remarks.extend(plan.framing.keys.read(path, false).map_err(Error)?);
        }
        let source = open_files(self.inputs, &mut plan, &mut remarks).map_err(|error| Error(error.to_string()))?;
        let mut batches = Serial::new(Box::new(source), plan);
        batches.health.remarks = remarks;
        let jsonl = Jsonl::new(&export::Options { payload_bytes, files, ..export::Options::default() });
        Ok(Records { batches, jsonl, ready: VecDeque::new(), trust: Trust::default() })
    }
}

/// The records of every kind of event, in capture order. Damage to a capture is no error:
/// it shows as `capture.*` records and in [`Records::notes`].
#[non_exhaustive]
pub struct Records {
    batches: Serial,
    jsonl: Jsonl,
    ready: VecDeque<Record>,
    trust: Trust,
}

impl Records {
    /// After the last record: how far to trust the capture, in sentences.
    pub fn notes(&self) -> Vec<String> {
        self.trust.sentences(&self.batches.health)
    }
}

impl Iterator for Records {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        while self.ready.is_empty() {
            for inner in self.batches.next()?.records {
                self.trust.observe(&inner);
                self.ready.push_back(Record { json: self.jsonl.line(&inner), inner });
            }
        }
        self.ready.pop_front()
    }
}

/// One event. The commonest keys have methods, and [`Record::json`] has all. Names are bytes, as on the wire.
/// `None` means that the capture does not show the value, or that this kind of event has none.
#[non_exhaustive]
pub struct Record {
    inner: model::Record,
    json: String,
}

impl Record {
    /// The same in every run on the same captures. `outcome` records have none.
    pub fn id(&self) -> Option<u64> {
        Some(self.inner.id).filter(|&id| id > 0)
    }

    /// `publish`, `deliver`, `get`, `return`, `outcome`, or a dotted name such as `queue.bind`.
    pub fn event(&self) -> &'static str {
        self.inner.event_name()
    }

    /// The true client, also behind a proxy.
    pub fn client(&self) -> SocketAddr {
        self.inner.client.address
    }

    /// Who logged in on this connection.
    pub fn user(&self) -> Option<&[u8]> {
        self.inner.client.user.as_deref()
    }

    /// Empty for the default exchange.
    pub fn exchange(&self) -> Option<&[u8]> {
        self.inner.message()?.exchange()
    }

    /// As published, or as the broker changed it for a dead letter.
    pub fn routing_key(&self) -> Option<&[u8]> {
        self.inner.message()?.routing_key()
    }

    /// The queue that a delivery came from.
    pub fn queue(&self) -> Option<&[u8]> {
        self.inner.message()?.queue.as_deref()
    }

    /// The start of the body, up to [`Analysis::payload_bytes`].
    pub fn body(&self) -> Option<&[u8]> {
        Some(self.inner.message()?.kept_body())
    }

    /// Such as `confirmed` or `acked`. After `pending`, an `outcome` record follows.
    pub fn outcome(&self) -> Option<&'static str> {
        match &self.inner.event {
            model::Event::Outcome(settled) => settled.outcome.known(),
            _ => self.inner.message()?.outcome.known(),
        }
    }

    /// The [`Record::id`] of the publish that a delivery or return came from, if it is known which.
    pub fn publish_id(&self) -> Option<u64> {
        Some(self.inner.message()?.link.publisher()?.id)
    }

    /// The whole record, as `--format jsonl` writes it.
    pub fn json(&self) -> &str {
        &self.json
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.json)
    }
}
