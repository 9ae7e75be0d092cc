//! Finds where frames begin, after a gap or when a capture joins a connection late.
//!
//! One good frame proves little: a body may hold a copy of AMQP traffic. But a chain of frames
//! inside a body must break where that body's own frame ends. So a chain is believed when it ends
//! exactly where the sender stopped writing, or has outrun any usual frame.

use crate::model::{HashSet, Peer, Protocol};
use crate::protocol::probe::Probe;
use crate::protocol::table::{has_markers, probe};

/// A chain that is longer than RabbitMQ's default `frame_max` is believed.
const LONG_CHAIN: usize = 128 << 10;
const MOST_CHAINS: usize = 64;

/// Frames that follow each other without a break.
#[derive(Clone, Copy, Debug)]
pub(super) struct Chain {
    pub(super) protocol: Protocol,
    pub(super) start: usize,
    /// The chain's last whole frame ends here.
    end: usize,
    /// The chain has a whole frame that other data would hardly look like.
    pub(super) distinctive: bool,
    /// The chain ends in the start of such a frame.
    promising: bool,
    pub(super) sender: Option<Peer>,
}

pub(super) struct ChainFinder {
    protocols: Vec<Protocol>,
    pub(super) bytes: Vec<u8>,
    scanned: usize,
    /// So many bytes at the start are likely the rest of a message.
    due: u64,
    /// These chains are unbroken so far. The earliest is first.
    chains: Vec<Chain>,
    /// Some chain has reached each of these frame starts. Another that gets there has nothing to add.
    reached: HashSet<(usize, u8)>,
}

impl ChainFinder {
    pub(super) fn new(protocols: &[Protocol], due: u64) -> ChainFinder {
        ChainFinder {
            protocols: protocols.to_vec(),
            bytes: Vec::new(),
            scanned: 0,
            due,
            chains: Vec::new(),
            reached: HashSet::default(),
        }
    }

    /// Returns a chain as soon as one can be believed.
    pub(super) fn add(&mut self, data: &[u8], pushed: bool) -> Option<Chain> {
        self.bytes.extend_from_slice(data);
        let length = self.bytes.len();
        let is_proven = |chain: &Chain| pushed && chain.end == length || chain.end - chain.start > LONG_CHAIN;
        for chain in std::mem::take(&mut self.chains) {
            if let Some(extended) = self.extend(chain) {
                self.chains.push(extended);
            }
        }
        if let Some(chain) = self.chains.iter().find(|chain| is_proven(chain)) {
            return Some(*chain);
        }
        for start in std::mem::replace(&mut self.scanned, length)..length {
            for index in 0..self.protocols.len() {
                let protocol = self.protocols[index];
                if probe(protocol, &self.bytes[start..]) == Probe::No || !self.reached.insert((start, protocol as u8)) {
                    continue;
                }
                let chain = Chain { protocol, start, end: start, distinctive: false, promising: false, sender: None };
                match self.extend(chain) {
                    Some(chain) if is_proven(&chain) => return Some(chain),
                    Some(chain) if self.chains.len() < MOST_CHAINS || chain.distinctive && self.drop_weakest() => {
                        self.chains.push(chain);
                    }
                    _ => {}
                }
            }
        }
        if pushed {
            // Stray bytes often look like the start of a body frame; waiting on them would hold up the peer.
            self.chains.retain(|chain| chain.end > chain.start || chain.promising);
        }
        None
    }

    fn drop_weakest(&mut self) -> bool {
        let Some(weak) = self.chains.iter().position(|chain| !chain.distinctive) else { return false };
        self.chains.remove(weak);
        true
    }

    /// Follows a chain as far as the bytes go. Returns `None` if it breaks or joins another.
    fn extend(&mut self, mut chain: Chain) -> Option<Chain> {
        loop {
            match probe(chain.protocol, &self.bytes[chain.end..]) {
                Probe::No => return None,
                Probe::Partial { distinctive } => return Some(Chain { promising: distinctive, ..chain }),
                Probe::Frame { distinctive: false, .. }
                    if chain.end == chain.start && chain.start > 0 && !has_markers(chain.protocol) =>
                {
                    return None;
                }
                Probe::Frame { len, distinctive, sender } => {
                    chain.end += len;
                    chain.distinctive |= distinctive;
                    chain.sender = chain.sender.or(sender);
                    if !self.reached.insert((chain.end, chain.protocol as u8)) && chain.end < self.bytes.len() {
                        return None;
                    }
                }
            }
        }
    }

    /// Says whether more bytes could prove anything.
    pub(super) fn has_hope(&self) -> bool {
        !self.chains.is_empty()
    }

    /// Returns the chain to go with when no more proof will come.
    pub(super) fn best(&self) -> Option<Chain> {
        let first = |wanted: fn(&&Chain) -> bool| {
            self.chains.iter().filter(|chain| chain.start as u64 >= self.due).find(wanted).copied()
        };
        first(|chain| chain.distinctive)
            .or_else(|| first(|chain| chain.promising && (chain.start == 0 || has_markers(chain.protocol))))
    }
}
