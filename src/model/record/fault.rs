//! Trouble that no peer puts into words: why a connection failed, and how one stands still.

use std::fmt;

use crate::model::name::Name;
use crate::model::protocol::Peer;
use crate::model::time::Stamp;

/// The cause of a connection's end, where the packets show one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fault {
    /// The server's host has answered the SYN with a reset.
    PortClosed,
    /// The server has accepted the connection, and never answered the client's greeting.
    NoGreeting,
    TlsToPlain,
    PlainToTls,
    PlainToHttp,
    /// The broker has taken a PROXY header for a greeting.
    ProxyHeader,
    /// The client's `connection.tune-ok` breaks a limit. Without a `maximum`, the value is below the broker's minimum.
    Tune {
        setting: &'static str,
        asked: u64,
        maximum: Option<u64>,
    },
    /// A content header cannot be split, and this one needed a frame of `size` bytes.
    HeaderTooLarge {
        from: Peer,
        size: u64,
        frame_max: u64,
        queue: Option<Name>,
    },
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fault::PortClosed => out.write_str("the SYN was answered with a reset"),
            Fault::NoGreeting => out.write_str("the server accepted TCP and never answered the client's greeting"),
            Fault::TlsToPlain => out.write_str("the client began TLS, and the port speaks plain AMQP"),
            Fault::PlainToTls => out.write_str("the client spoke in the clear, and the port wants TLS"),
            Fault::PlainToHttp => out.write_str("the port speaks HTTP"),
            Fault::ProxyHeader => out.write_str("the broker did not expect the PROXY header"),
            Fault::Tune { setting, asked: 0, maximum: Some(maximum) } => {
                write!(out, "the client set {setting} to 0 (no limit), and the broker allows {maximum}")
            }
            Fault::Tune { setting, asked, maximum: Some(maximum) } => {
                write!(out, "the client set {setting} to {asked}, and the broker allows {maximum}")
            }
            Fault::Tune { setting, asked, maximum: None } => {
                write!(out, "the client set {setting} to {asked}, below the 8192 that RabbitMQ needs from 4.1 on")
            }
            Fault::HeaderTooLarge { size, frame_max, .. } => {
                write!(out, "a message's properties needed a frame of {size} bytes, and frame_max is {frame_max}")
            }
        }
    }
}

/// A peer has not done its part since a packet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stall {
    pub(crate) peer: Peer,
    pub(crate) cause: StallCause,
    pub(crate) since: Stamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum StallCause {
    /// Its host does not answer the SYN.
    NoAnswer,
    /// Its host does not acknowledge data that is sent again and again.
    Unreachable,
    /// Its receive window stays closed.
    NotReading,
    /// Its host acknowledges, but it sends no heartbeats.
    Silent,
}

impl StallCause {
    pub(crate) fn name(self) -> &'static str {
        match self {
            StallCause::NoAnswer => "no-answer",
            StallCause::Unreachable => "unreachable",
            StallCause::NotReading => "not-reading",
            StallCause::Silent => "silent",
        }
    }
}
