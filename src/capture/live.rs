//! Packets from an interface, through libpcap.

use std::time::{Duration, Instant};

use pcap::{Active, Capture, Device, Linktype};

use super::batch::{BATCH_BYTES, Batch, LIVE_INTERVAL, Packet, Source};
use super::savefile::SNAP_LENGTH;
use crate::model::{Health, SECOND, Timestamp, Warn, printable};

/// The buffer has room for a second or more of a busy broker's traffic while the output stalls.
const KERNEL_BUFFER: i32 = 128 << 20;
/// The kernel hands packets over in blocks, each when it is full or this old. Immediate mode would give
/// every packet a whole slot, and lose most of a burst.
const BLOCK_AGE: Duration = Duration::from_millis(10);
/// An interface without a link layer has the first of these types, and its files have the second.
const DLT_RAW: i32 = 12;
const LINKTYPE_RAW: u16 = 101;

#[derive(Debug, thiserror::Error)]
pub(crate) enum LiveError {
    #[error("{problem}. The interfaces are:\n{list}")]
    Interface { problem: String, list: String },
    #[error(
        "not allowed to capture on {0}. Run it with sudo, or allow it once:\n  \
         sudo setcap cap_net_raw+ep \"$(command -v amqp-pcap)\""
    )]
    Permission(String),
    #[error("-f: {0}")]
    Filter(pcap::Error),
    #[error("{0}")]
    Other(String),
}

pub(crate) struct Interface {
    capture: Capture<Active>,
    pub(crate) link: u16,
    /// libpcap's own counters wrap at 32 bits.
    last_drops: u32,
    packets: u64,
    stopped_at: Option<Timestamp>,
    has_failed: bool,
    health: Health,
    /// This function is told of a failure when it happens.
    pub(crate) warn: Warn,
}

fn listed(devices: &[Device]) -> String {
    let line = |device: &Device| {
        let addresses: Vec<String> = device.addresses.iter().map(|own| own.addr.to_string()).collect();
        let about = device.desc.clone().unwrap_or_else(|| addresses.join(" "));
        format!("  {:<16} {about}", device.name).trim_end().to_string()
    };
    devices.iter().filter(|device| device.flags.is_up()).map(line).collect::<Vec<_>>().join("\n")
}

impl Interface {
    pub(crate) fn open(name: Option<&str>, filter: Option<&str>) -> Result<Interface, LiveError> {
        let devices = Device::list().map_err(|error| LiveError::Other(format!("cannot list interfaces: {error}")))?;
        let unknown = |problem| LiveError::Interface { problem, list: listed(&devices) };
        let name = name.ok_or_else(|| unknown("name an interface".into()))?;
        let shown = printable(name.as_bytes());
        if devices.iter().all(|device| device.name != name) {
            return Err(unknown(format!("there is no interface {shown}")));
        }
        let opened = Capture::from_device(name).and_then(|inactive| {
            // A mirror port needs promiscuous mode; `any` has none.
            let inactive = inactive.promisc(name != "any").snaplen(SNAP_LENGTH as i32).buffer_size(KERNEL_BUFFER);
            inactive.timeout(BLOCK_AGE.as_millis() as i32).open()?.setnonblock()
        });
        let mut capture = opened.map_err(|error| match error.to_string() {
            text if text.contains("permi") => LiveError::Permission(shown.to_string()),
            text => LiveError::Other(format!("cannot capture on {shown}: {text}")),
        })?;
        if let Some(filter) = filter {
            capture.filter(filter, true).map_err(LiveError::Filter)?;
        }
        let Linktype(link) = capture.get_datalink();
        Ok(Interface {
            capture,
            link: if link == DLT_RAW { LINKTYPE_RAW } else { link as u16 },

            last_drops: 0,
            packets: 0,
            stopped_at: None,
            has_failed: false,
            health: Health::default(),
            warn: std::sync::Arc::new(drop),
        })
    }

    /// Takes what the kernel has ready, and says whether that was all of it.
    fn drain(&mut self, batch: &mut Batch) -> bool {
        while batch.bytes.len() < BATCH_BYTES {
            let packet = match self.capture.next_packet() {
                Ok(packet) => packet,
                Err(pcap::Error::TimeoutExpired) => return true,
                Err(error) => {
                    self.fail(format!("The capture ended early: {error}."));
                    self.has_failed = true;
                    return true;
                }
            };

            self.packets += 1;
            #[allow(clippy::useless_conversion, reason = "these are 32 bits wide on some systems")]
            let time =
                Timestamp(i64::from(packet.header.ts.tv_sec) * SECOND + i64::from(packet.header.ts.tv_usec) * 1000);
            let wire_len = packet.header.len;
            batch.push(
                Packet { time, skew: 0, number: self.packets, file: 0, link: self.link, wire_len, range: 0..0 },
                packet.data,
            );
        }
        false
    }

    /// libpcap's own timeout never fires on an idle link. A signal only ends the wait early.
    #[cfg(unix)]
    fn wait(&self, longest: Duration) {
        use std::os::fd::AsFd;

        use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

        let timeout = PollTimeout::from(longest.as_millis() as u16 + 1);
        let _ = poll(&mut [PollFd::new(self.capture.as_fd(), PollFlags::POLLIN)], timeout);
    }

    #[cfg(not(unix))]
    fn wait(&self, longest: Duration) {
        std::thread::sleep(longest.min(BLOCK_AGE));
    }

    fn fail(&mut self, sentence: String) {
        (self.warn)(sentence.clone());
        self.health.damaged_files.push(sentence);
        self.health.failures += 1;
    }

    fn count_drops(&mut self) {
        if let Ok(stats) = self.capture.stats() {
            let earlier = std::mem::replace(&mut self.last_drops, stats.dropped);
            self.health.dropped_packets += u64::from(stats.dropped.wrapping_sub(earlier));
        }
    }
}

impl Source for Interface {
    fn next_batch(&mut self) -> Option<Batch> {
        if self.has_failed {
            return None;
        }
        let mut batch = Batch::default();
        let deadline = Instant::now() + LIVE_INTERVAL;
        while self.drain(&mut batch) && !self.has_failed {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                batch.idle_until = Some(Timestamp::ago(3 * BLOCK_AGE));
                break;
            };
            self.wait(left);
        }
        self.count_drops();
        batch.dropped_packets = self.health.dropped_packets;
        Some(batch)
    }

    fn backlog(&mut self) -> Option<Batch> {
        let until = *self.stopped_at.get_or_insert_with(Timestamp::now);
        self.next_batch().filter(|batch| batch.packets.first().is_some_and(|first| first.time <= until))
    }

    fn finish(self: Box<Self>) -> Health {
        self.health
    }
}
