//! What one node of the broker held at one time. `docs/snapshots.md` gives the format.
//!
//! A snapshot may hold keys, so no message about one quotes it.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

use super::definitions::Definitions;
use super::json::{address, count, name};
use super::listed::{ListedConnection, ListedConsumer, ListedQueue};
use crate::model::{HashMap, Name, Nanos, Peer, SECOND, Timestamp, printable, text_file};
use crate::transport::tls::{SocketKeys, TrafficKeys};

const VERSION_KEY: &str = "amqp_pcap_snapshot";
const VERSION: u64 = 1;
/// The bindings and policies of a snapshot are taken to hold for this long before and after it.
pub(crate) const REACH: Nanos = 15 * 60 * SECOND;
const MOST_REMARKS: usize = 16;

pub(crate) struct Snapshot {
    /// Each thing that it says was true at some time from `began` to `ended`.
    pub(crate) began: Timestamp,
    pub(crate) ended: Timestamp,
    /// `live` was capturing from before it began, and the first packet came at this time.
    first_packet: Option<Timestamp>,
    /// The capture had begun by then, so nothing has happened unseen between the two.
    pub(crate) is_in_capture: bool,
    pub(crate) node: Option<Name>,
    pub(crate) ports: Vec<u16>,
    pub(crate) tls_ports: Vec<u16>,
    /// A connection through a proxy is here by the proxy's address, and by the client's.
    pub(super) connections: HashMap<SocketAddr, Vec<ListedConnection>>,
    /// These are sorted by client.
    pub(crate) consumers: Vec<ListedConsumer>,
    pub(crate) queues: Vec<ListedQueue>,
    pub(crate) definitions: BTreeMap<Name, Definitions>,
    /// There is no list if keys were not asked for.
    pub(crate) keys: Option<Vec<SocketKeys>>,
    /// These sentences say what it lacks.
    pub(crate) remarks: Vec<String>,
}

fn rows(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn port(value: &Value) -> Option<u16> {
    count(value)?.try_into().ok()
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse::<jiff::Timestamp>().ok().map(Timestamp::from)
}

fn socket_keys(row: &Value, sender: Peer) -> Option<SocketKeys> {
    let own = &row[sender.name()];
    let bytes = |key: &str| BASE64_STANDARD.decode(own[key].as_str().filter(|text| text.len() <= 64)?).ok();
    Some(SocketKeys {
        client: address(row, "peer_host", "peer_port")?,
        server_port: port(&row["port"])?,
        sender,
        keys: TrafficKeys {
            suite: own["suite"].as_u64()?.try_into().ok()?,
            key: bytes("key")?,
            iv: bytes("iv")?,
            mac_key: bytes("mac_key"),
            secret: bytes("secret"),
        },
        sequence: own["sequence"].as_u64()?,
    })
}

/// Gives the text of a snapshot that is plain or packed with gzip.
pub(crate) fn unpacked(bytes: &[u8], most_bytes: usize) -> Result<Value, String> {
    let source: Box<dyn Read> =
        if bytes.starts_with(&[0x1f, 0x8b]) { Box::new(flate2::read::GzDecoder::new(bytes)) } else { Box::new(bytes) };
    let bytes = text_file::read(source, most_bytes as u64)?;
    serde_json::from_str(&text_file::decode(&bytes)?).map_err(|error| match error.is_eof() {
        true => format!("its JSON is cut short ({error})"),
        false => format!("it is not JSON ({error}); `amqp-pcap snapshot -o FILE` makes one"),
    })
}

pub(crate) fn exact_time(time: Timestamp) -> Value {
    time.civil().to_string().into()
}

/// Gives a snapshot in the form in which it passes through a run, and lies in a pcapng.
pub(crate) fn packed(document: &Value) -> Arc<[u8]> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    // Writing to memory cannot fail.
    packer.write_all(document.to_string().as_bytes()).and_then(|()| packer.finish()).unwrap_or_default().into()
}

/// Makes a snapshot of lists that were made between these times.
pub(crate) fn document(began: Timestamp, ended: Timestamp, lists: Value) -> Value {
    let mut document = serde_json::Map::new();
    document.insert(VERSION_KEY.into(), VERSION.into());
    document.insert("began".into(), exact_time(began));
    document.insert("ended".into(), exact_time(ended.max(began)));
    if let Value::Object(lists) = lists {
        for (key, list) in lists {
            document.entry(key).or_insert(list);
        }
    }
    document.into()
}

impl Snapshot {
    pub(crate) fn read(bytes: &[u8], most_bytes: usize) -> Result<Snapshot, String> {
        Snapshot::parse(&unpacked(bytes, most_bytes)?)
    }

    pub(crate) fn parse(document: &Value) -> Result<Snapshot, String> {
        match document[VERSION_KEY].as_u64() {
            Some(VERSION) => {}
            Some(other) => return Err(format!("its format has version {other}, and this release reads {VERSION}")),
            None => return Err("it is not what `amqp-pcap snapshot -o FILE` makes".into()),
        }
        let times = time(&document["began"]).zip(time(&document["ended"]));
        let (began, ended) = times.filter(|(began, ended)| began <= ended).ok_or("it does not say when it was made")?;
        let mut connections = HashMap::<SocketAddr, Vec<ListedConnection>>::default();
        for listed in rows(&document["connections"]).filter_map(ListedConnection::parse) {
            if let Some(proxy) = listed.proxy {
                connections.entry(proxy).or_default().push(listed.clone());
            }
            connections.entry(listed.client).or_default().push(listed);
        }
        let mut consumers: Vec<_> = rows(&document["consumers"]).filter_map(ListedConsumer::parse).collect();
        consumers.sort_by_key(|consumer| consumer.client);
        let definitions = match &document["definitions"] {
            Value::Null => BTreeMap::new(),
            own => Definitions::parse_with_queues(own, &document["queues"])?.by_vhost(),
        };
        let both_ways = |row| [Peer::Client, Peer::Broker].map(|sender| socket_keys(row, sender));
        let remarks = rows(&document["remarks"]).filter_map(Value::as_str).take(MOST_REMARKS);
        Ok(Snapshot {
            began,
            ended,
            first_packet: time(&document["first_packet"]),
            is_in_capture: false,
            node: name(&document["node"]),
            ports: rows(&document["ports"]).filter_map(port).collect(),
            tls_ports: rows(&document["tls_ports"]).filter_map(port).collect(),
            connections,
            consumers,
            queues: rows(&document["queues"]).filter_map(|row| ListedQueue::parse(row, Some(ended))).collect(),
            definitions,
            keys: document["tls"].as_array().map(|all| all.iter().flat_map(both_ways).flatten().collect()),
            remarks: remarks.map(|remark| printable(remark.as_bytes()).into_owned()).collect(),
        })
    }

    /// Relates it to a capture whose first packet has this time.
    pub(crate) fn place(&mut self, first_packet: Option<Timestamp>) {
        self.is_in_capture = first_packet.is_some_and(|first| first <= self.began || Some(first) == self.first_packet);
    }

    /// Says how far a time is from those at which it was made.
    pub(crate) fn distance(&self, time: Timestamp) -> u64 {
        time.0.abs_diff(time.clamp(self.began, self.ended).0)
    }

    pub(crate) fn client_ports(&self) -> impl Iterator<Item = u16> {
        self.connections.keys().map(SocketAddr::port)
    }

    pub(super) fn consumers_of(&self, client: SocketAddr) -> &[ListedConsumer] {
        let from = self.consumers.partition_point(|own| own.client < Some(client));
        let to = self.consumers.partition_point(|own| own.client <= Some(client));
        &self.consumers[from..to]
    }
}

impl std::fmt::Debug for Snapshot {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Snapshot").field("began", &self.began).finish_non_exhaustive()
    }
}
