//! Stand-ins of the same size for values. Equal values get equal ones, under a key that is never stored.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;

use crate::model::{HashMap, HashSet};

/// Stand-ins up to this length could be the same by chance, so they are remembered and told apart.
const SHORT_TEXT: u64 = 6;
const MOST_REMEMBERED: usize = 1 << 16;
const MOST_DRAWS: usize = 1024;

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

/// Gives the numbers that fit the same widths as this one, and have as many digits.
fn range_of(value: i128) -> Option<RangeInclusive<i128>> {
    let widths = RANGES.into_iter().find(|range| range.contains(&value))?;
    let least = value.abs().checked_ilog10().map_or(0, |power| 10_i128.pow(power));
    let most = (10 * least - 1).max(0);
    let (start, end) = if value < 0 { (-most, -least) } else { (least, most) };
    Some(start.max(*widths.start())..=end.min(*widths.end()))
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

    /// Gives the stand-in of a body that is in hand.
    pub(crate) fn body(&mut self, body: &[u8]) -> Vec<u8> {
        let mut digest = self.digest();
        digest.update(body);
        self.token(digest, body.len() as u64).into_iter().cycle().take(body.len()).collect()
    }

    /// RabbitMQ writes numbers and booleans as text for MQTT and STOMP, so such a text goes the way of its value.
    pub(crate) fn text(&mut self, text: &[u8]) -> Vec<u8> {
        let number = str::from_utf8(text).ok().and_then(|text| text.parse::<i128>().ok());
        match number.filter(|number| number.to_string().as_bytes() == text && range_of(*number).is_some()) {
            Some(number) => self.number(number).to_string().into(),
            None if matches!(text, b"true" | b"false") => text.into(),
            None => self.body(text),
        }
    }

    fn number(&mut self, value: i128) -> i128 {
        let range = range_of(value).unwrap_or(0..=0);
        let number = |seed: &Seed| range.start() + i128::from(number_of(seed)) % (range.end() - range.start() + 1);
        number(&self.distinct(self.seed(b'i', &value.to_be_bytes()), |seed| (0, number(seed))))
    }

    /// Gives the stand-in of a whole number, as `width` bytes with the highest first.
    pub(crate) fn integer(&mut self, value: i128, width: usize) -> Vec<u8> {
        self.number(value).to_be_bytes()[16 - width..].into()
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
    fn a_number_and_its_text_get_one_stand_in() {
        let mut pseudonyms = Pseudonyms::new().unwrap();
        for value in [0, 7, -120, 40_000, 4_111_111_111_111_111, i64::MIN] {
            let number = i64::from_be_bytes(pseudonyms.integer(value.into(), 8).try_into().unwrap()).to_string();
            assert_eq!(pseudonyms.text(value.to_string().as_bytes()), number.as_bytes());
            assert_eq!(number.len(), value.to_string().len());
        }
        assert_ne!(pseudonyms.text(b"4111111111111111"), b"4111111111111111");
    }

    #[test]
    fn each_file_has_a_key_of_its_own() {
        let [first, second] = [(); 2].map(|()| Pseudonyms::new().unwrap().text(b"the same sixteen"));
        assert_ne!(first, second);
    }
}
