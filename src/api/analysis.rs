//! What to read, and with which of the broker's lists and keys.

use std::io::Read;
use std::path::PathBuf;

use super::records::Records;
use crate::capture::Input;
use crate::export;
use crate::export::Jsonl;
use crate::filter::Inspection;
use crate::model::Limits;
use crate::pipeline::{Pace, Plan, Serial, open_files};
use crate::topology::{Lists, Topic};

/// What to read. Several captures are merged by time, as by `amqp-pcap analyze`.
#[derive(Default)]
#[non_exhaustive]
pub struct Analysis {
    inputs: Vec<Input>,
    lists: Vec<(Topic, PathBuf)>,
    snapshots: Vec<PathBuf>,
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
        self.list(Topic::Connections, path.into())
    }

    /// Adds the broker's `/api/consumers`, which names the queues of earlier consumers.
    pub fn consumers(self, path: impl Into<PathBuf>) -> Analysis {
        self.list(Topic::Consumers, path.into())
    }

    /// Adds the broker's `/api/definitions`, for routing.
    pub fn definitions(self, path: impl Into<PathBuf>) -> Analysis {
        self.list(Topic::Definitions, path.into())
    }

    /// Adds a file that `amqp-pcap snapshot` has saved. Those inside a pcapng file are read without this.
    pub fn snapshot(mut self, path: impl Into<PathBuf>) -> Analysis {
        self.snapshots.push(path.into());
        self
    }

    /// Adds an NSS key log, to open TLS.
    pub fn keylog(mut self, path: impl Into<PathBuf>) -> Analysis {
        self.key_logs.push(path.into());
        self
    }

    fn list(mut self, topic: Topic, path: PathBuf) -> Analysis {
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
        for path in &self.snapshots {
            lists.read_snapshot(path, Limits::default().snapshot_bytes()).map_err(|error| Error(error.to_string()))?;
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
        Ok(Records::new(batches, jsonl))
    }
}
