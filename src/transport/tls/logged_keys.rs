//! Finds the secret of a connection whose handshake is not captured, among all those of TLS 1.3 in a key log.
//!
//! A secret of TLS 1.2 cannot serve here, as its keys also depend on the server's random bytes.

use super::cipher::{COST_OF_SETUP, Cipher, Suite, key_and_iv, next_secret};
use super::keylog::{KeyLog, Label, Random};
use super::keys::{GENERATIONS, Keys};
use super::numbering;
use crate::model::{HashSet, Peer};

const AES_128: u16 = 0x1301;
const AES_256: u16 = 0x1302;
const CHACHA: u16 = 0x1303;
/// Deriving the keys of one secret costs as much as opening this many bytes.
const COST_OF_DERIVING: usize = 8 << 10;

/// The keys after an update are tried with one number for this many with the first keys.
const SLOWER: u64 = 16;

/// A log's name for one direction of one connection.
pub(super) type SecretName = (Random, Peer);

/// The keys that a secret gives under one suite, as a log does not say which was used.
struct Candidate {
    name: SecretName,
    suite: u16,
    secret: Vec<u8>,
    key_and_iv: [Vec<u8>; 2],
}

#[derive(Default)]
pub(super) struct LoggedKeys {
    /// These are the candidates after no key update, after one, and so on. Each list is made when it is first needed.
    generations: Vec<Vec<Candidate>>,
    /// The log had this many secrets when they were made.
    log_len: u64,
    /// These have opened a connection, and are tried last.
    used: HashSet<SecretName>,
}

impl Candidate {
    fn new(name: SecretName, suite: u16, secret: Vec<u8>) -> Option<Candidate> {
        Some(Candidate { name, suite, key_and_iv: key_and_iv(Suite::of(suite)?, &secret)?, secret })
    }

    fn updated(&self) -> Option<Candidate> {
        Candidate::new(self.name, self.suite, next_secret(Suite::of(self.suite)?, &self.secret)?)
    }

    fn open(&self, number: u64, record: &[u8], scratch: &mut Vec<u8>) -> Option<(SecretName, Keys)> {
        let cipher = Cipher::v13(Suite::of(self.suite)?, &self.secret)?;
        cipher.open(number, record, scratch)?;
        Some((self.name, Keys::at(cipher, number)))
    }
}

fn first_candidates(log: &KeyLog) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for (random, label, secret) in log.secrets() {
        let Label::Traffic(sender) = label else { continue };
        let suites: &[u16] = if secret.len() == 48 { &[AES_256] } else { &[AES_128, CHACHA] };
        candidates.extend(suites.iter().filter_map(|&suite| Candidate::new((random, sender), suite, secret.into())));
    }
    // What a limited search finds must not depend on the order of a hash map.
    candidates.sort_by_key(|candidate| (candidate.name.0, candidate.name.1 as u8, candidate.suite));
    candidates
}

fn find_in_gcm(
    candidates: &[&Candidate],
    record: &[u8],
    credit: &mut usize,
    scratch: &mut Vec<u8>,
) -> Option<(SecretName, Keys)> {
    for candidate in candidates {
        *credit = credit.checked_sub(record.len() / 4 + 2 * COST_OF_SETUP)?;
        let [key, iv] = &candidate.key_and_iv;
        if let Some(found) = numbering::in_gcm(key, iv, record).and_then(|own| candidate.open(own, record, scratch)) {
            return Some(found);
        }
    }
    None
}

/// Tries number 0 with every candidate, then number 1, and so on, until the credit is spent. Most connections never
/// update their keys, so the later generations count more slowly.
fn find_in_chacha(
    generations: &[Vec<&Candidate>],
    record: &[u8],
    credit: &mut usize,
    scratch: &mut Vec<u8>,
) -> Option<(SecretName, Keys)> {
    let (first, later) = generations.split_first().filter(|(first, _)| !first.is_empty())?;
    for step in 0..u64::MAX {
        let later = if step.is_multiple_of(SLOWER) { later } else { &[] };
        let of_later = later.iter().flatten().map(|candidate| (candidate, step / SLOWER));
        for (candidate, number) in first.iter().map(|candidate| (candidate, step)).chain(of_later) {
            *credit = credit.checked_sub(COST_OF_SETUP / 2)?;
            let [key, iv] = &candidate.key_and_iv;
            if numbering::may_be_in_chacha(key, iv, number, record) {
                *credit = credit.checked_sub(record.len() + COST_OF_DERIVING / 4)?;
                if let Some(found) = candidate.open(number, record, scratch) {
                    return Some(found);
                }
            }
        }
    }
    None
}

/// What narrows the search for one record's secret.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    /// The other direction has been opened, so the secret can only be this one.
    pub(super) only: Option<SecretName>,
    /// The search through the numbers of ChaCha20 is worth its cost.
    pub(super) is_thorough: bool,
}

impl LoggedKeys {
    fn generation(&mut self, updates: usize, log: &KeyLog, credit: &mut usize) -> Option<()> {
        if std::mem::replace(&mut self.log_len, log.traffic_secrets()) != log.traffic_secrets() {
            self.generations.clear();
        }
        while self.generations.len() <= updates {
            let count = self.generations.last().map_or(log.traffic_secrets() as usize, Vec::len);
            *credit = credit.checked_sub(count * COST_OF_DERIVING)?;
            self.generations.push(match self.generations.last() {
                Some(earlier) => earlier.iter().filter_map(Candidate::updated).collect(),
                None => first_candidates(log),
            });
        }
        Some(())
    }

    fn candidates(&self, updates: usize, scope: Scope, is_chacha: bool) -> Vec<&Candidate> {
        let fits =
            |own: &&Candidate| (own.suite == CHACHA) == is_chacha && scope.only.is_none_or(|only| only == own.name);
        let mut candidates: Vec<&Candidate> = self.generations[updates].iter().filter(fits).collect();
        candidates.sort_by_key(|candidate| self.used.contains(&candidate.name));
        candidates
    }

    /// Finds the secret that opens a record, and the record's number.
    pub(super) fn find(
        &mut self,
        record: &[u8],
        scope: Scope,
        log: &KeyLog,
        credit: &mut usize,
        scratch: &mut Vec<u8>,
    ) -> Option<(SecretName, Keys)> {
        let mut found = None;
        for updates in 0..GENERATIONS {
            if found.is_none() && self.generation(updates, log, credit).is_some() {
                found = find_in_gcm(&self.candidates(updates, scope, false), record, credit, scratch);
            }
        }
        if found.is_none() && scope.is_thorough {
            let generations: Vec<_> =
                (0..self.generations.len()).map(|updates| self.candidates(updates, scope, true)).collect();
            found = find_in_chacha(&generations, record, credit, scratch);
        }
        if self.used.len() as u64 > self.log_len {
            self.used.clear();
        }
        self.used.extend(found.as_ref().map(|(name, _)| *name));
        found
    }
}
