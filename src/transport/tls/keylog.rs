//! NSS key logs (RFC 9850): from files, followed as they grow, and from pcapng. No message quotes a line of one.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::model::{HashMap, Limits, Peer, Recent, printable_path};

pub(super) type Random = [u8; 32];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Label {
    Master,
    Handshake(Peer),
    Traffic(Peer),
}

type Key = (Random, Label);
type Secret = Box<[u8]>;

/// One look at a growing file takes at most this much from it.
const MOST_NEW_BYTES: u64 = 4 << 20;

#[derive(Clone)]
pub(crate) struct KeyLog {
    loaded: Arc<HashMap<Key, Secret>>,
    added: Recent<Key, Secret>,
    /// Each followed file is kept with the offset of its first unread line.
    followed: Vec<(PathBuf, u64)>,
    largest_file: usize,
    is_given: bool,
    /// This many traffic secrets of TLS 1.3 have been read.
    traffic_secrets: u64,
}

enum KeyLogLine {
    Key(Key, Secret),
    Unneeded,
    Malformed,
}

fn parse(line: &str) -> KeyLogLine {
    let mut words = line.split_whitespace();
    let label = match words.next() {
        Some("CLIENT_RANDOM") => Label::Master,
        Some("CLIENT_HANDSHAKE_TRAFFIC_SECRET") => Label::Handshake(Peer::Client),
        Some("SERVER_HANDSHAKE_TRAFFIC_SECRET") => Label::Handshake(Peer::Broker),
        Some("CLIENT_TRAFFIC_SECRET_0") => Label::Traffic(Peer::Client),
        Some("SERVER_TRAFFIC_SECRET_0") => Label::Traffic(Peer::Broker),
        Some(word) if !word.starts_with('#') && word != "RSA" && !word.contains("_SECRET") && word != "ECH_CONFIG" => {
            return KeyLogLine::Malformed;
        }
        _ => return KeyLogLine::Unneeded,
    };
    let random = words.next().and_then(|hex| const_hex::decode_to_array(hex).ok());
    let secret = words.next().and_then(|hex| const_hex::decode(hex).ok());
    let secret = secret.filter(|secret| secret.len() == 48 || (secret.len() == 32 && label != Label::Master));
    random.zip(secret).map_or(KeyLogLine::Malformed, |(random, secret)| KeyLogLine::Key((random, label), secret.into()))
}

/// Parses each line. Files that were joined end to end can have a byte order mark anywhere.
fn lines(text: &str) -> impl Iterator<Item = KeyLogLine> {
    text.split(['\n', '\r', '\u{feff}']).map(parse)
}

impl KeyLog {
    pub(crate) fn new(limits: Limits) -> KeyLog {
        KeyLog {
            loaded: Arc::default(),
            added: Recent::new(limits.tls_secrets()),
            followed: Vec::new(),
            largest_file: limits.key_log_bytes(),
            is_given: false,
            traffic_secrets: 0,
        }
    }

    /// Loads a file, and gives a remark if some of it was of no use. A file that is followed may still be empty or
    /// missing.
    pub(crate) fn read(&mut self, path: &Path, follow: bool) -> Result<Option<String>, String> {
        let name = printable_path(path);
        let failure = |cause: &str| format!("cannot use the key log {name}: {cause}");
        // Clients make their log only when they first connect.
        if follow && !path.exists() && std::path::absolute(path).is_ok_and(|own| own.parent().is_some_and(Path::is_dir))
        {
            self.followed.push((path.into(), 0));
            self.is_given = true;
            return Ok(Some(format!("The key log {name} did not exist at the start, and was waited for.")));
        }
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(self.largest_file as u64 + 1).read_to_end(&mut bytes));
        if read.map_err(|error| failure(&error.to_string()))? > self.largest_file {
            return Err(failure("it is larger than a quarter of --memory"));
        }
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let loaded = Arc::make_mut(&mut self.loaded);
        let mut keys = 0;
        let mut malformed = 0;
        for line in lines(&text) {
            match line {
                KeyLogLine::Key(key, secret) => {
                    self.traffic_secrets += u64::from(matches!(key.1, Label::Traffic(_)));
                    loaded.insert(key, secret);
                    keys += 1;
                }
                KeyLogLine::Malformed => malformed += 1,
                KeyLogLine::Unneeded => {}
            }
        }
        if keys == 0 && malformed > 0 {
            return Err(failure(match &*text {
                text if text.contains("PRIVATE KEY") => {
                    "it is a private key, which cannot open a forward-secret session"
                }
                text if text.contains('\0') => "it is not text in UTF-8, or in UTF-16 with a byte order mark",
                _ => "it has no line such as CLIENT_RANDOM or CLIENT_TRAFFIC_SECRET_0, followed by two hex values",
            }));
        }
        self.is_given = true;
        if follow && path.is_file() {
            self.followed.push((path.into(), memchr::memrchr(b'\n', &bytes).map_or(0, |last| last as u64 + 1)));
        }
        Ok(match (keys, malformed) {
            (0, _) if !follow => Some(format!("The key log {name} holds no keys.")),
            (_, 0) => None,
            _ => Some(format!("Lines of the key log {name} that are no keys were left out: {malformed}.")),
        })
    }

    pub(crate) fn add(&mut self, text: &[u8]) {
        for line in lines(&String::from_utf8_lossy(text)) {
            if let KeyLogLine::Key(key, secret) = line {
                self.traffic_secrets += u64::from(matches!(key.1, Label::Traffic(_)));
                self.added.insert(key, secret);
                self.is_given = true;
            }
        }
    }

    /// Takes the whole lines that followed files have gained. One that has shrunk is read from its start.
    pub(crate) fn catch_up(&mut self) {
        let mut new = Vec::new();
        for (path, offset) in &mut self.followed {
            let start = new.len();
            let _ = File::open(path).and_then(|mut file| {
                let is_replaced = file.metadata()?.len() < *offset;
                *offset = file.seek(SeekFrom::Start(if is_replaced { 0 } else { *offset }))?;
                file.take(MOST_NEW_BYTES).read_to_end(&mut new)
            });
            let whole = memchr::memrchr(b'\n', &new[start..]).map_or(0, |last| last + 1);
            new.truncate(start + whole);
            *offset += whole as u64;
        }
        self.add(&new);
    }

    pub(crate) fn may_grow(&self) -> bool {
        !self.followed.is_empty()
    }

    pub(super) fn is_given(&self) -> bool {
        self.is_given
    }

    pub(super) fn traffic_secrets(&self) -> u64 {
        self.traffic_secrets
    }

    /// Gives all secrets, in no order.
    pub(super) fn secrets(&self) -> impl Iterator<Item = (Random, Label, &[u8])> {
        self.loaded.iter().chain(self.added.iter()).map(|(&(random, label), secret)| (random, label, &**secret))
    }

    pub(super) fn get(&self, random: Random, label: Label) -> Option<&[u8]> {
        self.added.get(&(random, label)).or_else(|| self.loaded.get(&(random, label))).map(|secret| &**secret)
    }
}

impl std::fmt::Debug for KeyLog {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("KeyLog").finish_non_exhaustive()
    }
}

impl Default for KeyLog {
    fn default() -> KeyLog {
        KeyLog::new(Limits::default())
    }
}
