//! Derives a direction's keys from a logged secret, and opens its records. The primitives are ring's and RustCrypto's.

use aes::cipher::block_padding::NoPadding;
use aes::cipher::{BlockModeDecrypt, KeyIvInit};
use ring::aead::{
    Aad, LessSafeKey, Nonce, UnboundKey, {self},
};
use ring::{hkdf, hmac};

use crate::model::Peer;

pub(super) const HEADER_LEN: usize = 5;
const BLOCK_LEN: usize = 16;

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

pub(super) enum Cipher {
    /// `iv` has 4 bytes where each record brings the other 8, and otherwise 12.
    Aead12 {
        key: LessSafeKey,
        iv: Vec<u8>,
    },
    Cbc {
        key: Vec<u8>,
        mac: hmac::Key,
        encrypt_then_mac: bool,
    },
    Aead13 {
        key: LessSafeKey,
        iv: Vec<u8>,
        suite: Suite,
        secret: Vec<u8>,
    },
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

fn aead_key(algorithm: &'static aead::Algorithm, key: &[u8]) -> Option<LessSafeKey> {
    UnboundKey::new(algorithm, key).ok().map(LessSafeKey::new)
}

fn nonce(iv: &[u8], counter: [u8; 8]) -> Nonce {
    debug_assert!(matches!(iv.len(), 4 | aead::NONCE_LEN));
    let mut nonce = [0; aead::NONCE_LEN];
    nonce[..iv.len()].copy_from_slice(iv);
    for (own, byte) in nonce[4..].iter_mut().zip(counter) {
        *own ^= byte;
    }
    Nonce::assume_unique_for_key(nonce)
}

/// Gives the bytes that TLS 1.2 authenticates beside the content.
fn preamble(sequence: u64, header: &[u8], len: usize) -> [u8; 13] {
    let mut preamble = [0; 13];
    preamble[..8].copy_from_slice(&sequence.to_be_bytes());
    preamble[8..11].copy_from_slice(&header[..3]);
    preamble[11..].copy_from_slice(&(len as u16).to_be_bytes());
    preamble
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
            Bulk::Aead(algorithm) => {
                (0, algorithm.key_len(), if *algorithm == aead::CHACHA20_POLY1305 { 12 } else { 4 })
            }
            Bulk::Cbc { key_len, mac } => (mac.digest_algorithm().output_len(), key_len, 0),
        };
        let seed = [b"key expansion", randoms[0], randoms[1]].concat();
        let block = pseudorandom(suite.hash.hmac_algorithm(), master, &seed, 2 * (mac_len + key_len + iv_len));
        // Each kind of key comes twice, the client's first.
        let own = |before: usize, len: usize| &block[2 * before + sender as usize * len..][..len];
        let key = own(mac_len, key_len);
        let iv = own(mac_len + key_len, iv_len);
        Some(match suite.bulk {
            Bulk::Aead(algorithm) => Cipher::Aead12 { key: aead_key(algorithm, key)?, iv: iv.into() },
            Bulk::Cbc { mac, .. } => {
                Cipher::Cbc { key: key.into(), mac: hmac::Key::new(mac, own(0, mac_len)), encrypt_then_mac }
            }
        })
    }

    pub(super) fn v13(suite: Suite, secret: &[u8]) -> Option<Cipher> {
        let Bulk::Aead(algorithm) = suite.bulk else { return None };
        let key = aead_key(algorithm, &expand_label(suite.hash, secret, b"key", algorithm.key_len())?)?;
        let iv = expand_label(suite.hash, secret, b"iv", aead::NONCE_LEN)?;
        Some(Cipher::Aead13 { key, iv, suite, secret: secret.into() })
    }

    /// Derives the cipher that a KeyUpdate brings in.
    pub(super) fn updated(&self) -> Option<Cipher> {
        let Cipher::Aead13 { suite, secret, .. } = self else { return None };
        Cipher::v13(*suite, &expand_label(suite.hash, secret, b"traffic upd", secret.len())?)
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
            Cipher::Aead12 { key, iv } => {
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
