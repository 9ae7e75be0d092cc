//! Puts a conversation into TLS, with rustls at both ends.

use std::io::{Read as _, Write as _};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use rustls::{
    ClientConfig, ClientConnection, Connection, ConnectionTrafficSecrets, RootCertStore, ServerConfig,
    ServerConnection, SupportedCipherSuite, SupportedProtocolVersion,
};
use serde_json::{Value, json};

use crate::talk::Talk;
use crate::talk::packets::{Flag, Write};

#[derive(Debug, Default)]
struct Log(Mutex<String>);

impl rustls::KeyLog for Log {
    fn log(&self, label: &str, random: &[u8], secret: &[u8]) {
        *self.0.lock().unwrap() += &format!("{label} {} {}\n", const_hex::encode(random), const_hex::encode(secret));
    }
}

/// Gives what one end has to send, after the other end has read it.
fn pass(pair: &mut [Connection; 2], side: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while pair[side].wants_write() {
        pair[side].write_tls(&mut bytes).unwrap();
    }
    let receiver = &mut pair[1 - side];
    let mut unread = &bytes[..];
    while !unread.is_empty() {
        receiver.read_tls(&mut unread).unwrap();
        let ready = receiver.process_new_packets().unwrap().plaintext_bytes_to_read();
        receiver.reader().read_exact(&mut vec![0; ready]).unwrap();
    }
    bytes
}

pub(crate) struct Tunnel {
    pub(crate) talk: Talk,
    pub(crate) log: String,
    /// For each connection, the broker ends with these keys of the client and of its own, as a snapshot has them.
    pub(crate) keys: Vec<[Value; 2]>,
}

fn as_in_snapshot(suite: SupportedCipherSuite, (sequence, secrets): (u64, ConnectionTrafficSecrets)) -> Value {
    let (key, iv, is_gcm) = match secrets {
        ConnectionTrafficSecrets::Aes128Gcm { key, iv } | ConnectionTrafficSecrets::Aes256Gcm { key, iv } => {
            (key, iv, true)
        }
        ConnectionTrafficSecrets::Chacha20Poly1305 { key, iv } => (key, iv, false),
        _ => panic!("ring has no other cipher"),
    };
    let iv = if is_gcm && suite.tls13().is_none() { &iv.as_ref()[..4] } else { iv.as_ref() };
    let [key, iv] = [key.as_ref(), iv].map(|bytes| BASE64_STANDARD.encode(bytes));
    json!({"suite": u16::from(suite.suite()), "key": key, "iv": iv, "sequence": sequence})
}

/// Also gives the key log.
pub(crate) fn in_tls(talk: Talk, version: &'static SupportedProtocolVersion) -> (Talk, String) {
    let suite = rustls::crypto::ring::ALL_CIPHER_SUITES.iter().find(|suite| suite.version() == version).unwrap();
    let tunnel = with_suite(talk, *suite, &[]);
    (tunnel.talk, tunnel.log)
}

/// Gives the suites of both versions that serve with the test's certificate.
pub(crate) fn suites() -> Vec<SupportedCipherSuite> {
    let all = rustls::crypto::ring::ALL_CIPHER_SUITES.iter().copied();
    all.filter(|suite| !format!("{suite:?}").contains("RSA")).collect()
}

/// The sender of each write in `updates` changes its keys first.
#[expect(deprecated, reason = "the product uses ring too")]
pub(crate) fn with_suite(mut talk: Talk, suite: SupportedCipherSuite, updates: &[usize]) -> Tunnel {
    let provider = Arc::new(CryptoProvider { cipher_suites: vec![suite], ..rustls::crypto::ring::default_provider() });
    let (version, log) = (suite.version(), Arc::<Log>::default());
    let issued = rcgen::generate_simple_self_signed(["mq.test".into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(issued.signing_key.serialize_der().into());
    let server = ServerConfig::builder_with_provider(provider.clone()).with_protocol_versions(&[version]).unwrap();
    let mut server = server.with_no_client_auth().with_single_cert(vec![issued.cert.der().clone()], key).unwrap();
    server.enable_secret_extraction = true;
    let server = Arc::new(server);
    let mut roots = RootCertStore::empty();
    roots.add(issued.cert.der().clone()).unwrap();
    let client = ClientConfig::builder_with_provider(provider).with_protocol_versions(&[version]).unwrap();
    let mut client = client.with_root_certificates(roots).with_no_client_auth();
    client.key_log = log.clone();
    let (client, mut pairs) = (Arc::new(client), Vec::<[Connection; 2]>::new());

    for (place, write) in std::mem::take(&mut talk.writes).into_iter().enumerate() {
        if write.flag == Flag::Data {
            let pair = &mut pairs[write.connection];
            let side = usize::from(!write.by_client);
            pair[side].set_buffer_limit(None);
            if updates.contains(&place) {
                pair[side].refresh_traffic_keys().unwrap();
            }
            pair[side].writer().write_all(&write.bytes).unwrap();
            talk.writes.push(Write { bytes: pass(pair, side), ..write });
            continue;
        }
        talk.writes.push(write.clone());
        if write.flag == Flag::Syn && !write.by_client {
            let near = ClientConnection::new(client.clone(), "mq.test".try_into().unwrap()).unwrap();
            pairs.push([near.into(), ServerConnection::new(server.clone()).unwrap().into()]);
            let pair = pairs.last_mut().unwrap();
            for side in [0, 1, 0, 1] {
                let bytes = pass(pair, side);
                talk.writes.push(Write { by_client: side == 0, flag: Flag::Data, bytes, ..write.clone() });
            }
        }
    }
    let keys = |[_, server]: [Connection; 2]| {
        let secrets = server.dangerous_extract_secrets().unwrap();
        [secrets.rx, secrets.tx].map(|own| as_in_snapshot(suite, own))
    };
    Tunnel { talk, log: log.0.lock().unwrap().clone(), keys: pairs.into_iter().map(keys).collect() }
}
