//! Tells a record's number, which TLS counts and does not send, from the record and its key.
//!
//! The tag of AES-GCM is GHASH(header, ciphertext) XOR AES(nonce, 1), and the holder of the key can solve that for the
//! number. ChaCha20 allows only a quick test of a guess. Whatever is found here is proved by opening the record.

use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use aes::{Aes128, Aes256, Block};
use chacha20::ChaCha20;
use chacha20::cipher::{KeyIvInit, StreamCipher, StreamCipherSeek};
use ghash::GHash;
use ghash::universal_hash::UniversalHash;

pub(super) const HEADER_LEN: usize = 5;
const TAG_LEN: usize = 16;
/// GCM writes the field's 1 with its first bit.
const ONE: u128 = 1 << 127;
/// The first block of ChaCha20 keys the tag, and the content's key stream follows it.
const CHACHA_BLOCK_LEN: usize = 64;

fn block(number: u128) -> Block {
    number.to_be_bytes().into()
}

fn number(block: Block) -> u128 {
    u128::from_be_bytes(block.into())
}

struct Gcm<A> {
    aes: A,
    hash_key: Block,
}

impl<A> Gcm<A>
where
    A: KeyInit + BlockCipherEncrypt<BlockSize = aes::cipher::consts::U16> + BlockCipherDecrypt,
{
    fn new(key: &[u8]) -> Option<Gcm<A>> {
        let aes = A::new_from_slice(key).ok()?;
        let mut hash_key = block(0);
        aes.encrypt_block(&mut hash_key);
        Some(Gcm { aes, hash_key })
    }

    fn hash(&self, header: &[u8], ciphertext: &[u8]) -> u128 {
        let mut hash = GHash::new(&self.hash_key);
        hash.update_padded(header);
        hash.update_padded(ciphertext);
        hash.update(&[block((8 * header.len() as u128) << 64 | (8 * ciphertext.len() as u128))]);
        number(hash.finalize())
    }

    /// The number is in the nonce, which the tag gives back.
    fn number_in_v13(&self, iv: &[u8], record: &[u8]) -> Option<u64> {
        let (header, body) = record.split_at(HEADER_LEN);
        let (ciphertext, tag) = body.split_last_chunk::<TAG_LEN>()?;
        let mut counter = block(u128::from_be_bytes(*tag) ^ self.hash(header, ciphertext));
        self.aes.decrypt_block(&mut counter);
        let first = u128::from_be_bytes([iv, &1u32.to_be_bytes()].concat().try_into().ok()?);
        let difference = number(counter) ^ first;
        u64::try_from(difference >> 32).ok().filter(|_| difference as u32 == 0)
    }

    /// The number begins the hashed header, and the hash is linear in it.
    fn number_in_v12(&self, salt: &[u8], record: &[u8]) -> Option<u64> {
        let (header, body) = record.split_at(HEADER_LEN);
        let (explicit, sealed) = body.split_first_chunk::<8>()?;
        let (ciphertext, tag) = sealed.split_last_chunk::<TAG_LEN>()?;
        let mut mask = Block::try_from(&[salt, explicit, &1u32.to_be_bytes()].concat()[..]).ok()?;
        self.aes.encrypt_block(&mut mask);
        let without_number = self.hash(&preamble(0, header, ciphertext.len()), ciphertext);
        let share = u128::from_be_bytes(*tag) ^ number(mask) ^ without_number;
        // The header was multiplied by the hash key once for itself, for each block of content, and for the lengths.
        // Any element but 0 to the power of 2^128 - 1 is 1, so this power undoes that.
        let factors = ciphertext.len().div_ceil(TAG_LEN) as u128 + 2;
        let first_block = product(share, power(number(self.hash_key), u128::MAX - factors));
        (first_block as u64 == 0).then_some((first_block >> 64) as u64)
    }
}

fn product(first: u128, second: u128) -> u128 {
    let mut hash = GHash::new(&block(first));
    hash.update(&[block(second)]);
    number(hash.finalize())
}

fn power(base: u128, exponent: u128) -> u128 {
    let mut result = ONE;
    for bit in (0..u128::BITS).rev() {
        result = product(result, result);
        if exponent >> bit & 1 == 1 {
            result = product(result, base);
        }
    }
    result
}

/// Gives the bytes that TLS 1.2 authenticates beside the content.
pub(super) fn preamble(sequence: u64, header: &[u8], len: usize) -> [u8; 13] {
    let mut preamble = [0; 13];
    preamble[..8].copy_from_slice(&sequence.to_be_bytes());
    preamble[8..11].copy_from_slice(&header[..3]);
    preamble[11..].copy_from_slice(&(len as u16).to_be_bytes());
    preamble
}

/// `iv` has 4 bytes where each record brings the other 8, and otherwise 12.
pub(super) fn nonce(iv: &[u8], counter: [u8; 8]) -> [u8; 12] {
    let mut nonce = [0; 12];
    nonce[..iv.len()].copy_from_slice(iv);
    for (own, byte) in nonce[4..].iter_mut().zip(counter) {
        *own ^= byte;
    }
    nonce
}

/// Gives the number of a record of AES-GCM, or `None` if the key is not its own. The `iv` of TLS 1.2 has 4 bytes.
pub(super) fn in_gcm(key: &[u8], iv: &[u8], record: &[u8]) -> Option<u64> {
    match (key.len(), iv.len()) {
        (16, 4) => Gcm::<Aes128>::new(key)?.number_in_v12(iv, record),
        (16, _) => Gcm::<Aes128>::new(key)?.number_in_v13(iv, record),
        (_, 4) => Gcm::<Aes256>::new(key)?.number_in_v12(iv, record),
        (_, _) => Gcm::<Aes256>::new(key)?.number_in_v13(iv, record),
    }
}

/// Says whether a record of TLS 1.3 with ChaCha20 can have this number. Its content ends with its type or with
/// padding, so one byte rules out 63 of 64 wrong guesses.
pub(super) fn may_be_in_chacha(key: &[u8], iv: &[u8], sequence: u64, record: &[u8]) -> bool {
    let Some(place) = record.len().checked_sub(HEADER_LEN + TAG_LEN + 1) else { return false };
    let Ok(mut stream) = ChaCha20::new_from_slices(key, &nonce(iv, sequence.to_be_bytes())) else { return false };
    let mut last = [record[HEADER_LEN + place]];
    stream.seek((CHACHA_BLOCK_LEN + place) as u64);
    stream.apply_keystream(&mut last);
    matches!(last, [0 | 21..=23])
}
