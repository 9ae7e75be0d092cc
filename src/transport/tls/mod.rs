//! Opens TLS 1.2 and 1.3 connections with logged secrets or the broker's keys. Only authentic records are passed on.

mod broker_keys;
mod certificate;
mod cipher;
mod handshake;
mod joining;
mod keylog;
mod keys;
mod logged_keys;
mod messages;
mod numbering;
mod vault;

pub(crate) use self::broker_keys::SocketKeys;
pub(crate) use self::certificate::{NameSource, Naming};
pub(crate) use self::cipher::TrafficKeys;
use self::handshake::Handshake;
pub(crate) use self::handshake::{Facts, NO_HANDSHAKE, NOT_IN_LOG};
use self::joining::{Joining, SEARCHES};
pub(crate) use self::joining::{Socket, without_snapshot_keys};
pub(crate) use self::keylog::KeyLog;
use self::keys::Keys;
use self::numbering::HEADER_LEN;
pub(crate) use self::vault::Vault;
use super::tcp::{Cause, Chunk, Gap};
use crate::model::{Peer, Timestamp};

const CHANGE_CIPHER_SPEC: u8 = 20;
const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;
const LONGEST_BODY: usize = (1 << 14) + 2048;
/// A handshake message may be this long, which is above OpenSSL's limit for a chain of certificates.
const LONGEST_MESSAGE: usize = 256 << 10;
const WRONG_KEY: &str = "its key in the key log does not fit";

/// Gives a record's length with its header, or `None` if these five bytes or more cannot begin a record.
fn record_len(bytes: &[u8]) -> Option<usize> {
    let [20..=24, 3, 0..=3, high, low, ..] = *bytes else { return None };
    Some(usize::from(u16::from_be_bytes([high, low]))).filter(|&len| len <= LONGEST_BODY).map(|len| HEADER_LEN + len)
}

/// Says whether a connection's first bytes open a handshake. Gives `None` until there are enough to tell.
pub(crate) fn begins_handshake(bytes: &[u8]) -> Option<bool> {
    match bytes {
        [HANDSHAKE, _, _, _, _, kind, ..] => Some(record_len(bytes).is_some() && *kind == messages::CLIENT_HELLO),
        [] | [HANDSHAKE, ..] => None,
        _ => Some(false),
    }
}

/// Says whether a segment from the middle of a connection consists of whole records of data.
pub(crate) fn is_traffic(mut bytes: &[u8]) -> bool {
    while let Some(rest) = record_len(bytes).filter(|_| bytes[0] == APPLICATION_DATA).and_then(|len| bytes.get(len..)) {
        if rest.is_empty() {
            return true;
        }
        bytes = rest;
    }
    false
}

/// Finds the first place in a segment at which a record of data may begin.
pub(crate) fn find_traffic(bytes: &[u8]) -> Option<usize> {
    memchr::memmem::find_iter(bytes, &[APPLICATION_DATA, 3, 3]).find(|&at| record_len(&bytes[at..]).is_some())
}

/// Decrypts both directions of one connection.
#[derive(Default)]
pub(crate) struct Decryptor {
    handshake: Handshake,
    joining: Joining,
    directions: [Direction; 2],
    /// The capture begins in the middle of the connection.
    is_joined: bool,
    has_opened: bool,
    /// This many of the client's records of application data, or of anyone's if it was joined, failed to open before
    /// any opened. `obstacle` says why.
    unopened: usize,
    obstacle: &'static str,
}

#[derive(Default)]
struct Direction {
    /// `record` holds the start of an unfinished record, and `message` that of a handshake message.
    record: Vec<u8>,
    message: Vec<u8>,
    /// There are no keys while records are in the clear. The error says why they cannot be had.
    keys: Option<Result<Keys, &'static str>>,
    /// The next record may begin anywhere.
    is_lost: bool,
    /// These bytes of a joined connection could not be opened, and no gap has said so yet.
    untold_bytes: u64,
}

impl Direction {
    fn miss(&mut self, bytes: u64) {
        if let Some(Ok(keys)) = &mut self.keys {
            keys.miss(bytes);
        }
    }
}

/// Takes the cleartext. What a gap hid of that is unknown, so its length is that of the loss on the wire.
pub(crate) trait ChunkHandler: FnMut(&Facts, Chunk<'_>) {}

impl<F: FnMut(&Facts, Chunk<'_>)> ChunkHandler for F {}

impl Decryptor {
    /// Makes one for a connection whose first bytes may be anywhere in a record.
    pub(crate) fn joined() -> Decryptor {
        let directions = [(); 2].map(|()| Direction { is_lost: true, ..Direction::default() });
        Decryptor { directions, is_joined: true, ..Decryptor::default() }
    }

    /// Tells where the connection leads, and when the next bytes have come. The broker's keys are found by that.
    pub(crate) fn place(&mut self, socket: Option<Socket>, time: Timestamp) {
        self.joining.socket = socket;
        self.joining.time = time;
    }

    pub(crate) fn facts(&self) -> &Facts {
        &self.handshake.facts
    }

    pub(crate) fn has_opened(&self) -> bool {
        self.has_opened
    }

    /// Says why the connection cannot be read, once it is clear that it carries data. A health check or a failed
    /// handshake carries none. TLS 1.3 disguises the rest of the handshake as data: up to four records from the client.
    pub(crate) fn obstacle(&self, has_ended: bool) -> Option<&'static str> {
        let proof = match (self.handshake.is_v13(), has_ended) {
            (_, false) if self.is_joined => SEARCHES.into(),
            (false, _) => 1,
            (true, true) => 3,
            (true, false) => 5,
        };
        (!self.has_opened && self.unopened >= proof).then_some(self.obstacle)
    }

    pub(crate) fn has_key_by_now(&mut self, vault: &mut Vault) -> bool {
        self.handshake.keys(Peer::Client, vault).is_ok()
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.directions.iter().map(|direction| direction.record.len() + direction.message.len()).sum()
    }

    /// Says how much of a record from this peer has come without the rest.
    pub(crate) fn unfinished(&self, from: Peer) -> usize {
        let direction = &self.directions[from as usize];
        let untold = if self.has_opened { direction.untold_bytes as usize } else { 0 };
        untold + if direction.is_lost { 0 } else { direction.record.len() }
    }

    pub(crate) fn feed(&mut self, from: Peer, chunk: Chunk<'_>, vault: &mut Vault, out: &mut impl ChunkHandler) {
        let direction = &mut self.directions[from as usize];
        let mut gathered = std::mem::take(&mut direction.record);
        let (data, pushed) = match chunk {
            Chunk::Bytes { data, pushed } => (data, pushed),
            Chunk::Gap(gap) => {
                direction.miss(gap.len + gathered.len() as u64);
                let sent = &mut self.joining.sent_bytes[from as usize];
                *sent = sent.saturating_add(gap.len);
                self.lose(from, gap, out);
                return;
            }
        };
        if let Some(Ok(keys)) = &mut direction.keys {
            keys.earn(data.len());
        }
        vault.earn(data.len());
        let sent = &mut self.joining.sent_bytes[from as usize];
        *sent = sent.saturating_add(data.len() as u64);
        if gathered.is_empty() {
            let used = self.records(from, data, pushed, vault, out);
            gathered.extend_from_slice(&data[used..]);
        } else {
            gathered.extend_from_slice(data);
            let used = self.records(from, &gathered, pushed, vault, out);
            if used > 0 {
                gathered = gathered[used..].into();
            }
        }
        self.directions[from as usize].record = gathered;
    }

    fn lose(&mut self, from: Peer, gap: Gap, out: &mut impl ChunkHandler) {
        let direction = &mut self.directions[from as usize];
        direction.message = Vec::new();
        direction.is_lost = true;
        out(&self.handshake.facts, Chunk::Gap(gap));
    }

    /// Reads the whole records in `bytes`, and gives the number of bytes that it has finished with.
    fn records(
        &mut self,
        from: Peer,
        bytes: &[u8],
        pushed: bool,
        vault: &mut Vault,
        out: &mut impl ChunkHandler,
    ) -> usize {
        let mut at = 0;
        while let Some(rest) = bytes.get(at..).filter(|rest| rest.len() >= HEADER_LEN) {
            let is_lost = self.directions[from as usize].is_lost;
            let is_likely = rest[2] == 3 && (!self.is_joined || rest[0] == APPLICATION_DATA);
            let len = record_len(rest).filter(|_| !is_lost || is_likely);
            if len.is_some_and(|len| len > rest.len()) {
                break;
            }
            match len.filter(|&len| self.record(from, &rest[..len], pushed && len == rest.len(), vault, out)) {
                Some(len) => at += len,
                None => {
                    if !is_lost {
                        self.lose(from, Gap { len: len.unwrap_or(0) as u64, cause: Cause::Unreadable }, out);
                    }
                    let skipped = memchr::memchr(3, &rest[2..]).map_or(rest.len() - 1, |version| version + 1);
                    self.directions[from as usize].miss(skipped as u64);
                    at += skipped;
                }
            }
        }
        at
    }

    /// Reads one record. Returns false if the bytes turn out not to be one.
    fn record(
        &mut self,
        from: Peer,
        record: &[u8],
        pushed: bool,
        vault: &mut Vault,
        out: &mut impl ChunkHandler,
    ) -> bool {
        debug_assert_eq!(record_len(record), Some(record.len()));
        let kind = record[0];
        let is_v13 = self.handshake.is_v13();
        let direction = &mut self.directions[from as usize];
        let opened = match &mut direction.keys {
            None if kind == APPLICATION_DATA => Err(self.handshake.why_too_early()),
            Some(_) if is_v13 && kind != APPLICATION_DATA => return !direction.is_lost,
            None if direction.is_lost && kind != CHANGE_CIPHER_SPEC => return false,
            None => {
                direction.is_lost = false;
                self.control(from, kind, &record[HEADER_LEN..], vault);
                return true;
            }
            Some(Err(obstacle)) => Err(*obstacle),
            Some(Ok(keys)) => keys.open(record, &mut vault.scratch).ok_or(WRONG_KEY),
        };
        let (kind, len) = match opened.or_else(|obstacle| self.open_with_other_keys(from, record, obstacle, vault)) {
            Ok(opened) => opened,
            Err(obstacle) => return self.pass_over(from, record, obstacle, out),
        };
        let direction = &mut self.directions[from as usize];
        direction.is_lost = false;
        if direction.untold_bytes > 0 {
            let len = std::mem::take(&mut direction.untold_bytes);
            out(&self.handshake.facts, Chunk::Gap(Gap { len, cause: Cause::Unreadable }));
        }
        if kind == APPLICATION_DATA {
            self.has_opened = true;
            out(&self.handshake.facts, Chunk::Bytes { data: &vault.scratch[..len], pushed });
        } else {
            let content = vault.scratch[..len].to_vec();
            self.control(from, kind, &content, vault);
        }
        true
    }

    /// Looks for keys that need no handshake, and goes on with them if they open the record.
    #[cold]
    fn open_with_other_keys(
        &mut self,
        from: Peer,
        record: &[u8],
        obstacle: &'static str,
        vault: &mut Vault,
    ) -> Result<(u8, usize), &'static str> {
        if record[0] != APPLICATION_DATA {
            return Err(obstacle);
        }
        let Some(mut keys) = self.joining.find(from, record, obstacle, self.handshake.has_begun(), vault) else {
            return Err(self.joining.explain(obstacle, vault));
        };
        let opened = keys.open(record, &mut vault.scratch).ok_or(obstacle)?;
        self.handshake.facts.version = Some(keys.version());
        self.directions[from as usize].keys = Some(Ok(keys));
        Ok(opened)
    }

    /// Accounts for a record that does not open. Returns false if the bytes may not be one.
    fn pass_over(&mut self, from: Peer, record: &[u8], obstacle: &'static str, out: &mut impl ChunkHandler) -> bool {
        let direction = &mut self.directions[from as usize];
        let len = record.len() as u64;
        match &mut direction.keys {
            Some(Ok(keys)) if (self.has_opened || self.is_joined) && (keys.have_fitted || direction.is_lost) => {
                return false;
            }
            // Without the handshake's own secrets, its records are passed over.
            Some(Ok(keys)) => keys.miss(len),
            None | Some(Err(_)) => {}
        }
        if self.has_opened {
            let len = len + std::mem::take(&mut direction.untold_bytes);
            out(&self.handshake.facts, Chunk::Gap(Gap { len, cause: Cause::Unreadable }));
        } else if record[0] == APPLICATION_DATA && (from == Peer::Client || self.is_joined) {
            self.unopened += 1;
            self.obstacle = obstacle;
            direction.untold_bytes += if self.is_joined { len } else { 0 };
        }
        !(self.is_joined && direction.is_lost)
    }

    fn control(&mut self, from: Peer, kind: u8, content: &[u8], vault: &mut Vault) {
        let direction = &mut self.directions[from as usize];
        if kind == CHANGE_CIPHER_SPEC && !self.handshake.is_v13() {
            direction.keys = Some(self.handshake.keys(from, vault));
        }
        if kind != HANDSHAKE || direction.message.len() > LONGEST_MESSAGE {
            return;
        }
        let mut gathered = std::mem::take(&mut direction.message);
        gathered.extend_from_slice(content);
        let mut rest = &gathered[..];
        while let Ok((after, (kind, body))) = messages::message(rest) {
            rest = after;
            if self.handshake.read_message(from, kind, body, vault) == Some(true) {
                for peer in [Peer::Client, Peer::Broker] {
                    self.directions[peer as usize].keys = Some(self.handshake.keys(peer, vault));
                }
            }
            if let Some(Ok(keys)) = &mut self.directions[from as usize].keys
                && kind == if keys.are_for_handshake() { messages::FINISHED } else { messages::KEY_UPDATE }
            {
                keys.advance();
            }
        }
        let used = gathered.len() - rest.len();
        self.directions[from as usize].message = if used == 0 { gathered } else { gathered[used..].into() };
    }
}
