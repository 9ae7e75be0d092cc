//! Stand-ins of the same size for values. Equal values get equal ones, under a key that is never stored.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;

use crate::model::{HashMap, HashSet};

/// Stand-ins up to this length could be the same by chance, so they are remembered and told apart.
const SHORT_TEXT: u64 = 6;
const MOST_REMEMBERED: usize = 1 << 16;
const MOST_DRAWS: usize = 64;

/// A number's stand-in lies in the same one of these ranges, so it fits any width that a broker may give the number.
const RANGES: [RangeInclusive<i128>; 13] = [
    i64::MIN as i128..=i32::MIN as i128 - 1,
    i32::MIN as i128..=i16::MIN as i128 - 1,
    i16::MIN as i128..=i8::MIN as i128 - 1,
    i8::MIN as i128..=-1,
    // AMQP 1.0 can write this one with no byte at all.
    0..=0,
    1..=i8::MAX as i128,
    i8::MAX as i128 + 1..=u8::MAX as i128,
    u8::MAX as i128 + 1..=i16::MAX as i128,
    i16::MAX as i128 + 1..=u16::MAX as i128,
    u16::MAX as i128 + 1..=i32::MAX as i128,
    i32::MAX as i128 + 1..=u32::MAX as i128,
    u32::MAX as i128 + 1..=i64::MAX as i128,
    i64::MAX as i128 + 1..=u64::MAX as i128,
];

type Seed = [u8; 32];

pub(crate) struct Pseudonyms {
    key: hmac::Key,
    /// This gives the seed of each small stand-in by the seed of its value.
    small: HashMap<Seed, Seed>,
    /// These small stand-ins are in use: texts with their length, and numbers with 0.
    taken: HashSet<(u64, i128)>,
}

fn number_of(seed: &Seed) -> u64 {
    seed[..8].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn seed_of(tag: hmac::Tag) -> Seed {
    std::array::from_fn(|place| tag.as_ref()[place])
}

impl Pseudonyms {
    /// Gives `None` if the system has no random numbers.
    pub(crate) fn new() -> Option<Pseudonyms> {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &ring::rand::SystemRandom::new()).ok()?;
        Some(Pseudonyms { key, small: HashMap::default(), taken: HashSet::default() })
    }

    fn seed(&self, kind: u8, value: &[u8]) -> Seed {
        let mut digest = hmac::Context::with_key(&self.key);
        digest.update(&[kind]);
        digest.update(value);
        seed_of(digest.sign())
    }

    /// Draws new seeds until `result` makes one that is free, as far as there is room.
    fn distinct(&mut self, first: Seed, result: impl Fn(&Seed) -> (u64, i128)) -> Seed {
        if let Some(&known) = self.small.get(&first) {
            return known;
        }
        if self.small.len() == MOST_REMEMBERED {
            return first;
        }
        let mut draws = std::iter::successors(Some(first), |seed| Some(self.seed(b'r', seed))).take(MOST_DRAWS);
        let seed = draws.find(|seed| !self.taken.contains(&result(seed))).unwrap_or(first);
        self.taken.insert(result(&seed));
        self.small.insert(first, seed);
        seed
    }

    /// Begins the stand-in of a text or a body, which [`Pseudonyms::token`] ends.
    pub(super) fn digest(&self) -> hmac::Context {
        let mut digest = hmac::Context::with_key(&self.key);
        digest.update(b"t");
        digest
    }

    /// Gives letters and digits, which are to be repeated or cut to `len`.
    pub(super) fn token(&mut self, digest: hmac::Context, len: u64) -> Vec<u8> {
        let mut seed = seed_of(digest.sign());
        if (1..=SHORT_TEXT).contains(&len) {
            // Each letter stands for six bits.
            seed = self.distinct(seed, |seed| (len, (number_of(seed) >> (64 - 6 * len)).into()));
        }
        URL_SAFE_NO_PAD.encode(seed).into()
    }

    pub(crate) fn text(&mut self, text: &[u8]) -> Vec<u8> {
        let mut digest = self.digest();
        digest.update(text);
        self.token(digest, text.len() as u64).into_iter().cycle().take(text.len()).collect()
    }

    /// Gives the stand-in of a whole number, as `width` bytes with the highest first.
    pub(crate) fn integer(&mut self, value: i128, width: usize) -> Vec<u8> {
        let range = RANGES.into_iter().find(|range| range.contains(&value)).unwrap_or(0..=0);
        let number = |seed: &Seed| range.start() + i128::from(number_of(seed)) % (range.end() - range.start() + 1);
        let seed = self.distinct(self.seed(b'i', &value.to_be_bytes()), |seed| (0, number(seed)));
        number(&seed).to_be_bytes()[16 - width..].into()
    }

    /// The stand-in is exact in both widths.
    pub(crate) fn float(&self, value: f64) -> f32 {
        (number_of(&self.seed(b'f', &value.to_be_bytes())) >> 40) as f32
    }

    pub(crate) fn seconds(&self, seconds: i64) -> i64 {
        (number_of(&self.seed(b's', &seconds.to_be_bytes())) >> 33) as i64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_values_stay_apart_and_in_their_range() {
        let mut pseudonyms = Pseudonyms::new().unwrap();
        let digits: HashSet<Vec<u8>> = (b'0'..=b'9').map(|digit| pseudonyms.text(&[digit])).collect();
        let numbers: HashSet<Vec<u8>> = (1..=40).map(|number| pseudonyms.integer(number, 1)).collect();
        assert_eq!((digits.len(), numbers.len()), (10, 40));
        assert!(numbers.iter().all(|number| (1..128).contains(&number[0])));
        assert_eq!(pseudonyms.integer(7, 4)[3..], pseudonyms.integer(7, 1));
        assert_eq!(pseudonyms.integer(-300, 8)[..6], [0xff; 6]);
    }

    #[test]
    fn each_file_has_a_key_of_its_own() {
        let [first, second] = [(); 2].map(|()| Pseudonyms::new().unwrap().text(b"the same sixteen"));
        assert_ne!(first, second);
    }
}
