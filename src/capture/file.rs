//! One capture file or stream, compressed or not. Damage ends the file; what came before it counts.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::batch::{BATCH_BYTES, Batch, Packet};
use super::entry::{EntryError, FileEntry};
use super::{pcap, pcapng};
use crate::model::{Health, Nanos, printable_path};

type Reader = Box<dyn Read + Send>;

pub(crate) enum Input {
    Path(PathBuf),
    Stream { name: String, reader: Reader },
}

impl Input {
    /// Takes a file name from the command line, where `-` is standard input.
    pub(crate) fn from_argument(path: PathBuf) -> Input {
        if path.as_os_str() == "-" {
            Input::Stream { name: "standard input".into(), reader: Box::new(io::stdin()) }
        } else {
            Input::Path(path)
        }
    }

    pub(crate) fn name(&self) -> String {
        match self {
            Input::Path(path) => printable_path(path).into_owned(),
            Input::Stream { name, .. } => name.clone(),
        }
    }

    /// Gives the path and size, if the input can be read more than once.
    pub(crate) fn regular_file(&self) -> Option<(PathBuf, u64)> {
        let Input::Path(path) = self else { return None };
        path.metadata().ok().filter(|file| file.is_file()).map(|file| (path.clone(), file.len()))
    }
}

enum Format {
    Pcap(pcap::Header),
    Pcapng(pcapng::Section),
}

pub(crate) struct FileReader {
    name: String,
    reader: Reader,
    format: Format,
    file: u32,
    pub(crate) skew: Nanos,
    pub(crate) batch_bytes: usize,
    /// The first `filled` bytes are read and not yet handed on.
    buffer: Vec<u8>,
    filled: usize,
    /// A recycled buffer waits here to become the next one.
    pub(super) spare: Vec<u8>,
    needs_input: bool,
    packets: u64,
    ended: bool,
    damage: Option<String>,
    line_feeds: LineFeeds,
}

const TERMINAL_HINT: &str = "every line feed in it follows a carriage return, as when a terminal has rewritten it; record without ssh -t or docker -t";

/// Watches for the mark that a terminal leaves on binary data. An intact capture ends the watch within a few packets.
#[derive(Default)]
struct LineFeeds {
    previous: u8,
    after_return: usize,
    has_bare: bool,
}

impl LineFeeds {
    fn watch(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.has_bare {
                return;
            }
            if byte == b'\n' {
                self.has_bare = self.previous != b'\r';
                self.after_return += 1;
            }
            self.previous = byte;
        }
    }

    /// One pair of bytes could be chance.
    fn look_rewritten(&self) -> bool {
        !self.has_bare && self.after_return > 1
    }
}

impl FileReader {
    /// Opens the input and reads its header. `progress` counts the bytes taken from it, before decompression.
    pub(crate) fn open(input: Input, file: u32, progress: Arc<AtomicU64>) -> Result<FileReader, OpenError> {
        let name = input.name();
        let unreadable = |source| OpenError::Unreadable { name: name.clone(), source };
        let raw: Reader = match input {
            Input::Path(path) => Box::new(File::open(path).map_err(unreadable)?),
            Input::Stream { reader, .. } => reader,
        };
        let mut reader = decompressed(Box::new(CountingReader { reader: raw, progress })).map_err(unreadable)?;
        let mut buffer = prefix(&mut reader, pcap::HEADER_LEN as u64).map_err(unreadable)?;
        let format = if buffer.is_empty() {
            return Err(OpenError::Empty { name });
        } else if buffer.starts_with(&pcapng::SECTION_MAGIC) {
            Format::Pcapng(pcapng::Section::default())
        } else if let Some(header) = pcap::Header::parse(&buffer) {
            buffer.clear();
            Format::Pcap(header)
        } else {
            return Err(OpenError::NotCapture { name, hint: guess_other_format(&buffer) });
        };
        Ok(FileReader {
            name,
            reader,
            format,
            file,
            skew: 0,
            batch_bytes: BATCH_BYTES,
            filled: buffer.len(),
            buffer,
            spare: Vec::new(),
            needs_input: true,
            packets: 0,
            ended: false,
            damage: None,
            line_feeds: LineFeeds::default(),
        })
    }

    /// Gives whatever one read brings, so that a slow pipe is not kept waiting.
    pub(crate) fn next_batch(&mut self) -> Option<Batch> {
        while !self.ended {
            if self.needs_input {
                self.read();
            }
            let mut batch = Batch::default();
            let used = self.scan(&mut batch);
            if batch.packets.is_empty() && !batch.has_preface() {
                self.discard(used);
            } else {
                batch.bytes = self.take(used);
                return Some(batch);
            }
        }
        None
    }

    pub(crate) fn health(&self) -> Health {
        let mut health = Health::default();
        if let Format::Pcapng(section) = &self.format {
            health.dropped_packets = section.drops();
            health.scrubbed_files = section.is_scrubbed.into();
        }
        let cause = if self.line_feeds.look_rewritten() { format!(" ({TERMINAL_HINT})") } else { String::new() };
        let sentence =
            |damage| format!("{} {damage}{cause}; the {} packets before that were read.", self.name, self.packets);
        health.damaged_files.extend(self.damage.iter().map(sentence));
        health
    }

    fn read(&mut self) {
        let wanted = self.batch_bytes.max(self.filled * 2);
        if self.buffer.len() < wanted {
            let mut wider = std::mem::take(&mut self.spare);
            wider.resize(wanted, 0);
            wider[..self.filled].copy_from_slice(&self.buffer[..self.filled]);
            self.buffer = wider;
        }
        match self.reader.read(&mut self.buffer[self.filled..]) {
            Ok(0) if self.filled == 0 => self.ended = true,
            Ok(0) => self.fail("ends in the middle of a packet".into()),
            Ok(count) => {
                self.line_feeds.watch(&self.buffer[self.filled..self.filled + count]);
                self.filled += count;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => self.fail(format!("cannot be read to its end ({error})")),
        }
    }

    fn fail(&mut self, damage: String) {
        self.ended = true;
        self.damage.get_or_insert(damage);
    }

    /// Lists the whole records in the buffer, and returns their length.
    fn scan(&mut self, batch: &mut Batch) -> usize {
        let mut at = 0;
        batch.packets.reserve(self.filled / 256);
        loop {
            let input = &self.buffer[at..self.filled];
            let found = match &mut self.format {
                Format::Pcap(header) => header.next(input),
                Format::Pcapng(section) => section.next(input),
            };
            self.needs_input = found.is_err();
            let (length, entry) = match found {
                Ok(found) => found,
                Err(EntryError::NeedMore) => return at,
                Err(EntryError::Corrupt) => {
                    self.fail("is corrupt".into());
                    return at;
                }
            };
            match entry {
                FileEntry::Packet { time, link, wire_len, range } => {
                    self.packets += 1;
                    batch.packets.push(Packet {
                        time,
                        skew: self.skew,
                        number: self.packets,
                        file: self.file,
                        link,
                        wire_len,
                        range: at + range.start..at + range.end,
                    });
                }
                // Secrets open a batch, so that which packets they precede never depends on batch edges.
                FileEntry::Secrets(_) | FileEntry::Snapshot(_) if !batch.packets.is_empty() => return at,
                FileEntry::Snapshot(range) => batch.snapshots.push(input[range].into()),
                FileEntry::Secrets(range) => {
                    batch.secrets.extend_from_slice(&input[range]);
                    batch.secrets.push(b'\n');
                }
                FileEntry::Nothing => {}
            }
            at += length;
        }
    }

    fn discard(&mut self, used: usize) {
        if used > 0 {
            self.buffer.copy_within(used..self.filled, 0);
            self.filled -= used;
        }
    }

    /// Gives away the buffer if it is mostly used, and otherwise a copy of the used part.
    fn take(&mut self, used: usize) -> Vec<u8> {
        debug_assert!(used <= self.filled);
        if used < self.buffer.len() / 2 {
            let bytes = self.buffer[..used].to_vec();
            self.discard(used);
            return bytes;
        }
        let rest = self.buffer[used..self.filled].to_vec();
        self.filled = rest.len();
        std::mem::replace(&mut self.buffer, rest)
    }
}

fn prefix(reader: &mut Reader, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn decompressed(mut reader: Reader) -> io::Result<Reader> {
    let magic = prefix(&mut reader, 4)?;
    let whole = Cursor::new(magic.clone()).chain(reader);
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(whole)),
        // The second form is a skippable frame, with which pzstd begins.
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            let mut decoder = zstd::Decoder::new(whole)?;
            decoder.window_log_max(31)?; // as written by `zstd --long=31`
            Box::new(decoder)
        }
        _ => Box::new(whole),
    })
}

fn guess_other_format(start: &[u8]) -> &'static str {
    const BANNERS: [&str; 4] = ["tcpdump: ", "listening on ", "dropped privs to ", "Capturing on "];
    match start {
        [b'P', b'K', ..] | [0xfd, b'7', b'z', ..] | [b'B', b'Z', b'h', ..] | [0x04, 0x22, 0x4d, 0x18, ..] => {
            "it is packed in a form other than gzip or zstd, so unpack it first"
        }
        [0xff, 0xfe, ..] => "it is UTF-16, as PowerShell's > makes of anything; record with -w FILE",
        // This is how pcapng begins once each line feed has gained a carriage return.
        [b'\r', b'\n', b'\r', b'\r', b'\r', b'\n', ..] => {
            "a terminal has turned its line feeds into CR LF; record without ssh -t or docker -t"
        }
        _ if BANNERS.iter().any(|banner| start.starts_with(banner.as_bytes())) => {
            "it begins with what the capturing program wrote to standard error; \
             keep that apart, without 2>&1, ssh -t or docker -t"
        }
        _ if start.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) => {
            "it is text; record with tcpdump -w FILE"
        }
        _ if start.len() < 24 => "it is too short to hold a file header",
        _ => "its first bytes are those of neither format",
    }
}

struct CountingReader {
    reader: Reader,
    progress: Arc<AtomicU64>,
}

impl Read for CountingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.progress.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

/// Why a capture file cannot be used at all.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OpenError {
    #[error("cannot read {name}: {source}")]
    Unreadable { name: String, source: io::Error },
    #[error("{name} is empty; tcpdump writes nothing until it has a full buffer or is stopped, unless run with -U")]
    Empty { name: String },
    #[error("{name} is not a pcap or pcapng capture: {hint}")]
    NotCapture { name: String, hint: &'static str },
}
