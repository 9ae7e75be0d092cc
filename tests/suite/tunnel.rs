//! Puts a conversation into TLS, with rustls at both ends.

use std::io::Write as _;
use std::sync::{Arc, Mutex};

use rustls::pki_types::PrivateKeyDer;
use rustls::{
    ClientConfig, ClientConnection, Connection, RootCertStore, ServerConfig, ServerConnection, SupportedProtocolVersion,
};

use crate::talk::Talk;
use crate::talk::packets::{Flag, Write};

#[derive(Debug, Default)]
struct Log(Mutex<String>);

impl rustls::KeyLog for Log {
    fn log(&self, label: &str, random: &[u8], secret: &[u8]) {
        *self.0.lock().unwrap() += &format!("{label} {} {}\n", const_hex::encode(random), const_hex::encode(secret));
    }
}

fn outgoing(end: &mut Connection) -> Vec<u8> {
    let mut bytes = Vec::new();
    while end.wants_write() {
        end.write_tls(&mut bytes).unwrap();
    }
    bytes
}

/// Also gives the key log.
#[expect(deprecated, reason = "the product uses ring too")]
pub(crate) fn in_tls(mut talk: Talk, version: &'static SupportedProtocolVersion) -> (Talk, String) {
    let (provider, log) = (Arc::new(rustls::crypto::ring::default_provider()), Arc::<Log>::default());
    let issued = rcgen::generate_simple_self_signed(["mq.test".into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(issued.signing_key.serialize_der().into());
    let server = ServerConfig::builder_with_provider(provider.clone()).with_protocol_versions(&[version]).unwrap();
    let server = Arc::new(server.with_no_client_auth().with_single_cert(vec![issued.cert.der().clone()], key).unwrap());
    let mut roots = RootCertStore::empty();
    roots.add(issued.cert.der().clone()).unwrap();
    let client = ClientConfig::builder_with_provider(provider).with_protocol_versions(&[version]).unwrap();
    let mut client = client.with_root_certificates(roots).with_no_client_auth();
    client.key_log = log.clone();
    let (client, mut pairs) = (Arc::new(client), Vec::<[Connection; 2]>::new());

    for write in std::mem::take(&mut talk.writes) {
        if write.flag == Flag::Data {
            let end = &mut pairs[write.connection][usize::from(!write.by_client)];
            end.set_buffer_limit(None);
            end.writer().write_all(&write.bytes).unwrap();
            talk.writes.push(Write { bytes: outgoing(end), ..write });
            continue;
        }
        talk.writes.push(write.clone());
        if write.flag == Flag::Syn && !write.by_client {
            let near = ClientConnection::new(client.clone(), "mq.test".try_into().unwrap()).unwrap();
            pairs.push([near.into(), ServerConnection::new(server.clone()).unwrap().into()]);
            let pair = pairs.last_mut().unwrap();
            for side in [0, 1, 0, 1] {
                let bytes = outgoing(&mut pair[side]);
                let mut unread = &bytes[..];
                while !unread.is_empty() {
                    pair[1 - side].read_tls(&mut unread).unwrap();
                    pair[1 - side].process_new_packets().unwrap();
                }
                talk.writes.push(Write { by_client: side == 0, flag: Flag::Data, bytes, ..write.clone() });
            }
        }
    }
    (talk, log.0.lock().unwrap().clone())
}
