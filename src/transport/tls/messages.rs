//! The few handshake messages that decryption needs (RFC 5246 and 8446).

use nom::Parser;
use nom::bytes::complete::take;
use nom::combinator::{iterator, opt};
use nom::multi::length_data;
use nom::number::complete::{be_u8, be_u16, be_u24};

use super::keylog::Random;

type Parsed<'a, T> = nom::IResult<&'a [u8], T, ()>;

pub(super) const CLIENT_HELLO: u8 = 1;
pub(super) const SERVER_HELLO: u8 = 2;
pub(super) const NEW_SESSION_TICKET: u8 = 4;
pub(super) const CERTIFICATE: u8 = 11;
pub(super) const SERVER_HELLO_DONE: u8 = 14;
pub(super) const FINISHED: u8 = 20;
pub(super) const KEY_UPDATE: u8 = 24;

pub(super) const TLS_1_2: u16 = 0x0303;
pub(super) const TLS_1_3: u16 = 0x0304;

const SERVER_NAME: u16 = 0;
const ENCRYPT_THEN_MAC: u16 = 22;
const SESSION_TICKET: u16 = 35;
const PRE_SHARED_KEY: u16 = 41;
const EARLY_DATA: u16 = 42;
const SUPPORTED_VERSIONS: u16 = 43;

fn vector8(input: &[u8]) -> Parsed<'_, &[u8]> {
    length_data(be_u8).parse_complete(input)
}

fn vector16(input: &[u8]) -> Parsed<'_, &[u8]> {
    length_data(be_u16).parse_complete(input)
}

fn vector24(input: &[u8]) -> Parsed<'_, &[u8]> {
    length_data(be_u24).parse_complete(input)
}

fn first<'a, T>(mut parser: impl Parser<&'a [u8], Output = T, Error = ()>, input: &'a [u8]) -> Option<T> {
    parser.parse_complete(input).ok().map(|(_, value)| value)
}

/// Parses one whole handshake message into its type and body.
pub(super) fn message(input: &[u8]) -> Parsed<'_, (u8, &[u8])> {
    (be_u8, vector24).parse_complete(input)
}

fn extension(extensions: Option<&[u8]>, wanted: u16) -> Option<&[u8]> {
    iterator(extensions?, (be_u16, vector16)).find(|&(kind, _)| kind == wanted).map(|(_, data)| data)
}

pub(super) struct ClientHello<'a> {
    pub(super) random: Random,
    pub(super) server_name: Option<&'a [u8]>,
    /// The client offers to resume these earlier sessions in TLS 1.2, best first.
    pub(super) ticket_and_id: [&'a [u8]; 2],
    /// The client offers to resume this session in TLS 1.3. Clients offer only one.
    pub(super) identity: Option<&'a [u8]>,
    pub(super) sends_early_data: bool,
}

pub(super) fn client_hello(body: &[u8]) -> Option<ClientHello<'_>> {
    let (_, random, session_id, _, _, extensions) =
        first((be_u16, take(32u8), vector8, vector16, vector8, opt(vector16)), body)?;
    let server_name = extension(extensions, SERVER_NAME).and_then(|list| first((be_u16, be_u8, vector16), list));
    let identity = extension(extensions, PRE_SHARED_KEY).and_then(|offer| first((be_u16, vector16), offer));
    Some(ClientHello {
        random: random.try_into().ok()?,
        server_name: server_name.map(|(.., name)| name),
        ticket_and_id: [extension(extensions, SESSION_TICKET).unwrap_or_default(), session_id],
        identity: identity.map(|(_, identity)| identity),
        sends_early_data: extension(extensions, EARLY_DATA).is_some(),
    })
}

pub(super) struct ServerHello<'a> {
    pub(super) random: Random,
    pub(super) session_id: &'a [u8],
    pub(super) version: u16,
    pub(super) suite: u16,
    pub(super) encrypt_then_mac: bool,
    pub(super) takes_first_identity: bool,
}

impl ServerHello<'_> {
    /// A HelloRetryRequest is a ServerHello with a fixed random.
    pub(super) fn is_retry(&self) -> bool {
        self.random == ring::digest::digest(&ring::digest::SHA256, b"HelloRetryRequest").as_ref()
    }
}

pub(super) fn server_hello(body: &[u8]) -> Option<ServerHello<'_>> {
    let (version, random, session_id, suite, _, extensions) =
        first((be_u16, take(32u8), vector8, be_u16, be_u8, opt(vector16)), body)?;
    Some(ServerHello {
        random: random.try_into().ok()?,
        session_id,
        version: extension(extensions, SUPPORTED_VERSIONS).and_then(|data| first(be_u16, data)).unwrap_or(version),
        suite,
        encrypt_then_mac: extension(extensions, ENCRYPT_THEN_MAC).is_some(),
        takes_first_identity: extension(extensions, PRE_SHARED_KEY) == Some(&[0, 0]),
    })
}

pub(super) fn ticket(body: &[u8], version: u16) -> Option<&[u8]> {
    match version {
        TLS_1_3 => first((take(8u8), vector8, vector16), body).map(|(.., ticket)| ticket),
        _ => first((take(4u8), vector16), body).map(|(_, ticket)| ticket),
    }
}

/// Gives the sender's own certificate, in DER.
pub(super) fn leaf_certificate(body: &[u8], version: u16) -> Option<&[u8]> {
    let list = if version == TLS_1_3 { vector8(body).ok()?.0 } else { body };
    first(vector24, first(vector24, list)?)
}
