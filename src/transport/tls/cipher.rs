//! Derives a direction's keys from a logged secret or takes them from the broker, and opens its records. The primitives are ring's and RustCrypto's.

use aes::cipher::block_padding::NoPadding;
use aes::cipher::{BlockModeDecrypt, KeyIvInit};
use ring::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::{hkdf, hmac};

use super::numbering::{self, HEADER_LEN, preamble};
use crate::model::Peer;

const BLOCK_LEN: usize = 16;
/// A trial costs as much as opening this many more bytes, whatever the length of its record.
pub(super) const COST_OF_SETUP: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Suite {
    bulk: Bulk,
    /// Keys are derived with this hash.
    hash: hkdf::Algorithm,
}

#[derive(Clone, Copy)]
enum Bulk {
    Aead(&'static aead::Algorithm),
    Cbc { key_len: usize, mac: hmac::Algorithm },
}

impl Suite {
    /// Looks a suite up by its IANA number. The key exchange makes no difference here.
    pub(super) fn of(number: u16) -> Option<Suite> {
        use hkdf::{HKDF_SHA256, HKDF_SHA384};
        use hmac::{HMAC_SHA1_FOR_LEGACY_USE_ONLY as HMAC_SHA1, HMAC_SHA256, HMAC_SHA384};
        let cbc = |key_len, mac| Bulk::Cbc { key_len, mac };
        let (bulk, hash) = match number {
            0x1301 | 0x009c | 0x009e | 0x00a2 | 0xc02b | 0xc02d | 0xc02f | 0xc031 => {
                (Bulk::Aead(&aead::AES_128_GCM), HKDF_SHA256)
            }
            0x1302 | 0x009d | 0x009f | 0x00a3 | 0xc02c | 0xc02e | 0xc030 | 0xc032 => {
                (Bulk::Aead(&aead::AES_256_GCM), HKDF_SHA384)
            }
            0x1303 | 0xcca8..=0xccaa => (Bulk::Aead(&aead::CHACHA20_POLY1305), HKDF_SHA256),
            0x002f | 0x0032 | 0x0033 | 0xc004 | 0xc009 | 0xc00e | 0xc013 => (cbc(16, HMAC_SHA1), HKDF_SHA256),
            0x0035 | 0x0038 | 0x0039 | 0xc005 | 0xc00a | 0xc00f | 0xc014 => (cbc(32, HMAC_SHA1), HKDF_SHA256),
            0x003c | 0x0040 | 0x0067 | 0xc023 | 0xc025 | 0xc027 | 0xc029 => (cbc(16, HMAC_SHA256), HKDF_SHA256),
            0x003d | 0x006a | 0x006b => (cbc(32, HMAC_SHA256), HKDF_SHA256),
            0xc024 | 0xc026 | 0xc028 | 0xc02a => (cbc(32, HMAC_SHA384), HKDF_SHA384),
            _ => return None,
        };
        Some(Suite { bulk, hash })
    }
}

/// The key of an AEAD is kept as bytes too, from which a record's number is worked out.
pub(super) enum Cipher {
    /// `iv` has 4 bytes where each record brings the other 8, and otherwise 12.
    Aead12 {
        key: LessSafeKey,
        raw_key: Vec<u8>,
        iv: Vec<u8>,
    },
    Cbc {
        key: Vec<u8>,
        mac: hmac::Key,
        encrypt_then_mac: bool,
    },
    /// Without the secret, a key update cannot be followed.
    Aead13 {
        key: LessSafeKey,
        raw_key: Vec<u8>,
        iv: Vec<u8>,
        suite: Suite,
        secret: Option<Vec<u8>>,
    },
}

/// The keys with which one peer is sending, as the broker holds them.
#[derive(Clone, PartialEq)]
pub(crate) struct TrafficKeys {
    /// This is the suite's IANA number.
    pub(crate) suite: u16,
    pub(crate) key: Vec<u8>,
    pub(crate) iv: Vec<u8>,
    /// Only CBC has this key.
    pub(crate) mac_key: Option<Vec<u8>>,
    /// The next keys of TLS 1.3 follow from this.
    pub(crate) secret: Option<Vec<u8>>,
}

/// Computes the PRF of RFC 5246, section 5.
fn pseudorandom(hash: hmac::Algorithm, secret: &[u8], seed: &[u8], len: usize) -> Vec<u8> {
    let key = hmac::Key::new(hash, secret);
    let mut out = Vec::new();
    let mut chain = hmac::sign(&key, seed);
    while out.len() < len {
        out.extend_from_slice(hmac::sign(&key, &[chain.as_ref(), seed].concat()).as_ref());
        chain = hmac::sign(&key, chain.as_ref());
    }
    out
}

/// Computes HKDF-Expand-Label of RFC 8446, section 7.1.
fn expand_label(hash: hkdf::Algorithm, secret: &[u8], label: &[u8], len: usize) -> Option<Vec<u8>> {
    struct Length(usize);
    impl hkdf::KeyType for Length {
        fn len(&self) -> usize {
            self.0
        }
    }
    let info = [&[0, len as u8, 6 + label.len() as u8], &b"tls13 "[..], label, &[0]];
    let mut out = vec![0; len];
    hkdf::Prk::new_less_safe(hash, secret).expand(&info, Length(len)).ok()?.fill(&mut out).ok()?;
    Some(out)
}

/// Gives the secret that a KeyUpdate brings in.
pub(super) fn next_secret(suite: Suite, secret: &[u8]) -> Option<Vec<u8>> {
    expand_label(suite.hash, secret, b"traffic upd", secret.len())
}

/// Gives the key and the IV of a secret of TLS 1.3.
pub(super) fn key_and_iv(suite: Suite, secret: &[u8]) -> Option<[Vec<u8>; 2]> {
    let Bulk::Aead(algorithm) = suite.bulk else { return None };
    let key = expand_label(suite.hash, secret, b"key", algorithm.key_len())?;
    Some([key, expand_label(suite.hash, secret, b"iv", aead::NONCE_LEN)?])
}

fn iv_len_in_v12(algorithm: &aead::Algorithm) -> usize {
    if *algorithm == aead::CHACHA20_POLY1305 { aead::NONCE_LEN } else { 4 }
}

fn aead_key(algorithm: &'static aead::Algorithm, key: &[u8]) -> Option<LessSafeKey> {
    UnboundKey::new(algorithm, key).ok().map(LessSafeKey::new)
}

fn nonce(iv: &[u8], counter: [u8; 8]) -> Nonce {
    Nonce::assume_unique_for_key(numbering::nonce(iv, counter))
}

/// Gives the content, if the tag at its end is right.
fn verified<'a>(mac: &hmac::Key, sequence: u64, header: &[u8], signed: &'a [u8]) -> Option<&'a [u8]> {
    let (content, tag) = signed.split_at(signed.len().checked_sub(mac.algorithm().digest_algorithm().output_len())?);
    let mut context = hmac::Context::with_key(mac);
    context.update(&preamble(sequence, header, content.len()));
    context.update(content);
    (context.sign().as_ref() == tag).then_some(content)
}

fn decrypt_cbc<'a>(key: &[u8], encrypted: &[u8], scratch: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let (iv, blocks) = encrypted.split_at_checked(BLOCK_LEN)?;
    scratch.extend_from_slice(blocks);
    let padded = match key.len() {
        16 => cbc::Decryptor::<aes::Aes128>::new_from_slices(key, iv).ok()?.decrypt_padded::<NoPadding>(scratch),
        _ => cbc::Decryptor::<aes::Aes256>::new_from_slices(key, iv).ok()?.decrypt_padded::<NoPadding>(scratch),
    };
    let (&padding, rest) = padded.ok()?.split_last()?;
    rest.get(..rest.len().checked_sub(padding.into())?)
}

impl Cipher {
    /// Derives a cipher of TLS 1.2. `randoms` has the server's first, then the client's.
    pub(super) fn v12(
        suite: Suite,
        master: &[u8],
        randoms: [&[u8]; 2],
        sender: Peer,
        encrypt_then_mac: bool,
    ) -> Option<Cipher> {
        let (mac_len, key_len, iv_len) = match suite.bulk {
            Bulk::Aead(algorithm) => (0, algorithm.key_len(), iv_len_in_v12(algorithm)),
            Bulk::Cbc { key_len, mac } => (mac.digest_algorithm().output_len(), key_len, 0),
        };
        let seed = [b"key expansion", randoms[0], randoms[1]].concat();
        let block = pseudorandom(suite.hash.hmac_algorithm(), master, &seed, 2 * (mac_len + key_len + iv_len));
        // Each kind of key comes twice, the client's first.
        let own = |before: usize, len: usize| &block[2 * before + sender as usize * len..][..len];
        let key = own(mac_len, key_len);
        let iv = own(mac_len + key_len, iv_len);
        Some(match suite.bulk {
            Bulk::Aead(algorithm) => {
                Cipher::Aead12 { key: aead_key(algorithm, key)?, raw_key: key.into(), iv: iv.into() }
            }
            Bulk::Cbc { mac, .. } => {
                Cipher::Cbc { key: key.into(), mac: hmac::Key::new(mac, own(0, mac_len)), encrypt_then_mac }
            }
        })
    }

    pub(super) fn v13(suite: Suite, secret: &[u8]) -> Option<Cipher> {
        let Bulk::Aead(algorithm) = suite.bulk else { return None };
        let [raw_key, iv] = key_and_iv(suite, secret)?;
        Some(Cipher::Aead13 { key: aead_key(algorithm, &raw_key)?, raw_key, iv, suite, secret: Some(secret.into()) })
    }

    /// Gives `None` for a suite that is not read, or keys of the wrong length.
    pub(super) fn of_broker(keys: &TrafficKeys) -> Option<Cipher> {
        let suite = Suite::of(keys.suite)?;
        let TrafficKeys { key: raw_key, iv, mac_key, secret, .. } = keys.clone();
        match suite.bulk {
            Bulk::Aead(algorithm) if keys.suite >> 8 == 0x13 => {
                let key = aead_key(algorithm, &raw_key).filter(|_| iv.len() == aead::NONCE_LEN)?;
                let secret = secret.filter(|secret| matches!(secret.len(), 32 | 48));
                Some(Cipher::Aead13 { key, raw_key, iv, suite, secret })
            }
            Bulk::Aead(algorithm) => {
                let key = aead_key(algorithm, &raw_key).filter(|_| iv.len() == iv_len_in_v12(algorithm))?;
                Some(Cipher::Aead12 { key, raw_key, iv })
            }
            // Erlang never agrees to encrypt-then-MAC.
            Bulk::Cbc { key_len, mac } => {
                let mac = hmac::Key::new(mac, &mac_key?);
                (raw_key.len() == key_len).then_some(Cipher::Cbc { key: raw_key, mac, encrypt_then_mac: false })
            }
        }
    }

    pub(super) fn version(&self) -> &'static str {
        if matches!(self, Cipher::Aead13 { .. }) { "1.3" } else { "1.2" }
    }

    /// Derives the cipher that a KeyUpdate brings in.
    pub(super) fn updated(&self) -> Option<Cipher> {
        let Cipher::Aead13 { suite, secret: Some(secret), .. } = self else { return None };
        Cipher::v13(*suite, &next_secret(*suite, secret)?)
    }

    /// Gives the key and the IV, if a record's number can be worked out from them and needs no search.
    fn gcm(&self) -> Option<[&[u8]; 2]> {
        let (Cipher::Aead12 { key, raw_key, iv } | Cipher::Aead13 { key, raw_key, iv, .. }) = self else { return None };
        (*key.algorithm() != aead::CHACHA20_POLY1305).then_some([raw_key, iv])
    }

    pub(super) fn tells_numbers(&self) -> bool {
        self.gcm().is_some()
    }

    /// Finds the number under which a record opens. Unless the cipher [tells it](Cipher::tells_numbers), the `guesses`
    /// are tried for as long as `credit` lasts, which counts the bytes that could be opened in the same time.
    pub(super) fn number_of(
        &self,
        record: &[u8],
        guesses: impl Iterator<Item = u64>,
        credit: &mut usize,
        scratch: &mut Vec<u8>,
    ) -> Option<u64> {
        if let Some([key, iv]) = self.gcm() {
            return numbering::in_gcm(key, iv, record).filter(|&number| self.open(number, record, scratch).is_some());
        }
        for number in guesses {
            if let Cipher::Aead13 { raw_key, iv, .. } = self {
                *credit = credit.checked_sub(COST_OF_SETUP / 2)?;
                if !numbering::may_be_in_chacha(raw_key, iv, number, record) {
                    continue;
                }
            }
            *credit = credit.checked_sub(record.len() + COST_OF_SETUP)?;
            if self.open(number, record, scratch).is_some() {
                return Some(number);
            }
        }
        None
    }

    /// Gives the content's type and length, and leaves the content at the start of `scratch`.
    /// Gives `None` unless the record is authentic.
    pub(super) fn open(&self, sequence: u64, record: &[u8], scratch: &mut Vec<u8>) -> Option<(u8, usize)> {
        let (header, body) = record.split_at(HEADER_LEN);
        scratch.clear();
        let content: &[u8] = match self {
            Cipher::Aead13 { key, iv, .. } => {
                scratch.extend_from_slice(body);
                let padded = key.open_in_place(nonce(iv, sequence.to_be_bytes()), Aad::from(header), scratch).ok()?;
                let len = padded.iter().rposition(|&byte| byte != 0)?;
                return Some((padded[len], len));
            }
            Cipher::Aead12 { key, iv, .. } => {
                let counter = sequence.to_be_bytes();
                let (counter, sealed) = if iv.len() == 4 { body.split_first_chunk()? } else { (&counter, body) };
                let preamble = preamble(sequence, header, sealed.len().checked_sub(key.algorithm().tag_len())?);
                scratch.extend_from_slice(sealed);
                key.open_in_place(nonce(iv, *counter), Aad::from(preamble), scratch).ok()?
            }
            Cipher::Cbc { key, mac, encrypt_then_mac: true } => {
                decrypt_cbc(key, verified(mac, sequence, header, body)?, scratch)?
            }
            Cipher::Cbc { key, mac, .. } => verified(mac, sequence, header, decrypt_cbc(key, body, scratch)?)?,
        };
        Some((header[0], content.len()))
    }
}
