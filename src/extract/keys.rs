//! Picks the lines of a capture's own key log that open the connections of an extract, and no others.

use crate::model::HashSet;

const RANDOM_LEN: usize = 32;

#[derive(Default)]
pub(super) struct Keys {
    /// These are the random numbers of the clients' hellos, in hex.
    randoms: HashSet<Vec<u8>>,
}

/// Finds a client's hello in the first bytes of its stream, where it may follow a PROXY header.
pub(super) fn client_random(start: &[u8]) -> Option<[u8; RANDOM_LEN]> {
    (0..start.len()).find_map(|at| match &start[at..] {
        [22, 3, _, _, _, 1, _, _, _, 3, _, rest @ ..] => rest.first_chunk().copied(),
        _ => None,
    })
}

impl Keys {
    pub(super) fn want(&mut self, random: [u8; RANDOM_LEN]) {
        self.randoms.insert(const_hex::encode(random).into());
    }

    pub(super) fn pick(&self, log: &[u8]) -> Vec<u8> {
        let is_wanted = |line: &&[u8]| {
            let random = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).nth(1);
            random.is_some_and(|random| self.randoms.contains(&random.to_ascii_lowercase()))
        };
        log.split_inclusive(|&byte| byte == b'\n').filter(is_wanted).flatten().copied().collect()
    }
}
