//! What the wire lacks, from the broker's own lists of connections, consumers, queues and definitions.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::definitions::Definitions;
use super::listed::{ListedConsumer, ListedQueue};
use super::roster::{MOST_SNAPSHOTS, Roster};
use super::snapshot::Snapshot;
use crate::model::{Timestamp, printable, printable_path, text_file};

/// A list of a million connections is far below this.
pub(crate) const LARGEST_LIST: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topic {
    Connections,
    Consumers,
    Queues,
    Definitions,
    /// Completes the definitions that came last. It has no flag.
    Bindings,
}

impl Topic {
    /// Also its flag and its path in the management API.
    pub(crate) fn name(self) -> &'static str {
        ["connections", "consumers", "queues", "definitions", "bindings"][self as usize]
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use {origin}: {cause}")]
pub(crate) struct ListError {
    pub(crate) origin: String,
    pub(crate) cause: String,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Lists {
    pub(crate) roster: Roster,
    pub(crate) definitions: Vec<Definitions>,
    pub(crate) consumers: Vec<ListedConsumer>,
    pub(crate) queues: Vec<ListedQueue>,
    /// These are as [`Batch::snapshots`](crate::capture::Batch::snapshots) has them.
    pub(crate) snapshots: Vec<Arc<[u8]>>,
    /// One of those holds TLS keys.
    pub(crate) has_keys: bool,
    /// A snapshot has been listed, and with it the broker's bindings are known.
    pub(crate) has_snapshot: bool,
    /// The lists that are being added were made at this time, if that is known.
    pub(crate) listed_at: Option<Timestamp>,
    /// Sentences about what the lists lack.
    pub(crate) remarks: Vec<String>,
}

impl Lists {
    pub(crate) fn read(&mut self, topic: Topic, path: &Path) -> Result<(), ListError> {
        let origin = format!("--{} {}", topic.name(), printable_path(path));
        let bytes = std::fs::File::open(path)
            .map_err(|error| error.to_string())
            .and_then(|file| text_file::read(file, LARGEST_LIST));
        bytes.and_then(|bytes| self.add(topic, &bytes, &origin)).map_err(|cause| ListError { origin, cause })
    }

    pub(crate) fn read_snapshot(&mut self, path: &Path, most_bytes: usize) -> Result<(), ListError> {
        let origin = format!("--snapshot {}", printable_path(path));
        let bytes = std::fs::File::open(path)
            .map_err(|error| error.to_string())
            .and_then(|file| text_file::read(file, most_bytes as u64));
        bytes.and_then(|bytes| self.add_snapshot(bytes.into(), most_bytes)).map_err(|cause| ListError { origin, cause })
    }

    /// Takes the consumers and queues of a snapshot, for the reports.
    pub(crate) fn list(&mut self, snapshot: &Snapshot) {
        self.has_snapshot = true;
        self.consumers.extend_from_slice(&snapshot.consumers);
        self.queues.extend_from_slice(&snapshot.queues);
    }

    pub(crate) fn add_snapshot(&mut self, bytes: Arc<[u8]>, most_bytes: usize) -> Result<(), String> {
        if self.snapshots.len() == MOST_SNAPSHOTS {
            return Err(format!("a run takes no more than {MOST_SNAPSHOTS} snapshots"));
        }
        let snapshot = Snapshot::read(&bytes, most_bytes)?;
        self.has_keys |= snapshot.keys.as_ref().is_some_and(|keys| !keys.is_empty());
        self.list(&snapshot);
        self.snapshots.push(bytes);
        Ok(())
    }

    /// Takes one JSON document or several in a row, as a loop over pages or vhosts saves them.
    pub(crate) fn add(&mut self, topic: Topic, bytes: &[u8], origin: &str) -> Result<(), String> {
        let text = text_file::decode(bytes)?;
        let documents: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(&text).into_iter().collect();
        let documents = documents.map_err(|error| match error.is_eof() {
            true => format!("its JSON is cut short ({error})"),
            false => format!("it is not JSON ({error}); save it with curl, or with rabbitmqctl --formatter json"),
        })?;
        if documents.is_empty() {
            return Err("it is empty".into());
        }
        if let Some(refusal) = documents.iter().find(|document| document["error"].is_string()) {
            let reason = refusal["reason"].as_str().or(refusal["error"].as_str()).unwrap_or_default();
            return Err(format!("it holds the broker's refusal, not a list: {}", printable(reason.as_bytes())));
        }
        let rows: Vec<&Value> = documents.iter().flat_map(rows).collect();
        let promised = documents.iter().filter_map(|page| page["filtered_count"].as_u64()).max().unwrap_or(0);
        if promised > rows.len() as u64 {
            self.remarks
                .push(format!("{origin} holds {} of {promised} entries; the other pages are missing.", rows.len()));
        }
        match topic {
            Topic::Connections => self.roster.add_connections(&rows)?,
            Topic::Consumers => {
                let consumers: Vec<_> = rows.iter().filter_map(|row| ListedConsumer::parse(row)).collect();
                if consumers.is_empty() && !rows.is_empty() {
                    return Err(
                        "no entry has a consumer_tag and a queue; it should be what /api/consumers gives".into()
                    );
                }
                let left_out = self.roster.add_consumers(&consumers);
                self.consumers.extend(consumers);
                if left_out > 0 {
                    let why = "it does not say whose they are, and their tags are not random. /api/consumers does";
                    self.remarks.push(format!("{origin}: {left_out} of its consumers are not used, as {why}."));
                }
            }
            Topic::Queues => self.queues.extend(rows.iter().filter_map(|row| ListedQueue::parse(row, self.listed_at))),
            Topic::Definitions => {
                for document in &documents {
                    self.definitions.push(Definitions::parse(document)?);
                }
            }
            Topic::Bindings => {
                if let Some(last) = self.definitions.last_mut() {
                    last.replace_bindings(&rows);
                }
            }
        }
        Ok(())
    }
}

/// The entries of a list, of a page, or of a document that is one entry.
fn rows(document: &Value) -> &[Value] {
    document.as_array().or(document["items"].as_array()).map_or(std::slice::from_ref(document), Vec::as_slice)
}
