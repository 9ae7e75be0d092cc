//! Puts what was said on each connection into a WebSocket.

use std::io::Write as _;

use flate2::Compression;
use flate2::write::DeflateEncoder;

use crate::talk::Talk;
use crate::talk::packets::{Flag, Write};

pub(crate) const COOKIE: &str = "session-cookie-value";
const RESPONSE: &str = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n";

/// `first` has the flags and the opcode.
pub(crate) fn frame(first: u8, by_client: bool, payload: &[u8]) -> Vec<u8> {
    const MASK: [u8; 4] = [0x37, 0xfa, 0x21, 0x3d];
    let masked = u8::from(by_client) << 7;
    let mut out = match payload.len() {
        len @ ..126 => vec![first, masked | len as u8],
        len @ ..=0xffff => [&[first, masked | 126][..], &(len as u16).to_be_bytes()].concat(),
        len => [&[first, masked | 127][..], &(len as u64).to_be_bytes()].concat(),
    };
    if by_client {
        out.extend(MASK);
    }
    out.extend(payload.iter().zip(MASK.iter().cycle()).map(|(byte, key)| if by_client { byte ^ key } else { *byte }));
    out
}

/// Wraps each write by `encode`, which also gets the connection and whether the client writes. `headers` go into the
/// upgrade.
pub(crate) fn wrap_with(mut talk: Talk, headers: &str, mut encode: impl FnMut(usize, bool, &[u8]) -> Vec<u8>) -> Talk {
    let request = format!("GET /ws?key={COOKIE} HTTP/1.1\r\nUpgrade: WebSocket\r\nCookie: {COOKIE}\r\n{headers}\r\n");
    for write in std::mem::take(&mut talk.writes) {
        if write.flag == Flag::Data {
            talk.writes.push(Write { bytes: encode(write.connection, write.by_client, &write.bytes), ..write });
            continue;
        }
        talk.writes.push(write.clone());
        if write.flag == Flag::Syn && !write.by_client {
            for (by_client, text) in [(true, &request[..]), (false, RESPONSE)] {
                talk.writes.push(Write { by_client, flag: Flag::Data, bytes: text.into(), ..write });
            }
        }
    }
    talk
}

pub(crate) fn wrap(talk: Talk) -> Talk {
    wrap_with(talk, "", |_, by_client, bytes| frame(0x82, by_client, bytes))
}

/// Compresses each message, with or without those before it as a dictionary.
pub(crate) fn wrap_compressed(talk: Talk, keeps_history: bool) -> Talk {
    let mut encoders = std::collections::HashMap::new();
    wrap_with(talk, "", |connection, by_client, bytes| {
        if !keeps_history {
            encoders.clear();
        }
        let new = || DeflateEncoder::new(Vec::new(), Compression::default());
        let encoder = encoders.entry((connection, by_client)).or_insert_with(new);
        encoder.write_all(bytes).and_then(|()| encoder.flush()).unwrap();
        let packed = std::mem::take(encoder.get_mut());
        frame(0xc2, by_client, packed.strip_suffix(&[0, 0, 0xff, 0xff]).unwrap())
    })
}
