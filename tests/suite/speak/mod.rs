//! Lets a [`Talk`] speak MQTT, STOMP, the stream protocol and WebSocket.

pub(crate) mod mqtt;
pub(crate) mod stomp;
pub(crate) mod stream;
pub(crate) mod websocket;

use std::net::{Ipv4Addr, SocketAddrV4};

use crate::talk::packets::Flag;
use crate::talk::{Talk, Turn};

/// Connects a client at an address of its own to this port of the usual broker.
pub(crate) fn connect(talk: &mut Talk, port: u16) -> Turn<'_> {
    let number = talk.writes.iter().rev().find(|write| write.flag == Flag::Syn).map_or(1, |last| last.connection + 2);
    let client = SocketAddrV4::new(Ipv4Addr::from_bits(0x0a00_0100 + number as u32), 40_000 + (number % 20_000) as u16);
    talk.connect_between([client, SocketAddrV4::new(Ipv4Addr::new(10, 0, 0, 1), port)])
}
