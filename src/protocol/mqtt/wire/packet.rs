//! What follows the fixed header of each packet.

use nom::Parser;
use nom::combinator::{all_consuming, cond, opt, rest, verify};
use nom::multi::many1;
use nom::number::complete::{be_u8, be_u16};

use super::fixed::{Fixed, Kind, Version, string};
use super::properties::Properties;
use crate::model::strings::Parsed;

/// Any packet but a PUBLISH.
#[derive(Debug)]
pub(crate) enum Control<'a> {
    Connect(Connect<'a>),
    ConnAck {
        is_resumed: bool,
        reason: Reason<'a>,
    },
    /// PUBACK or PUBREC, by which the receiver takes a message or refuses it.
    Answer {
        id: u16,
        reason: Reason<'a>,
    },
    /// Each filter has its options.
    Subscribe {
        id: u16,
        filters: Vec<(&'a [u8], u8)>,
    },
    Unsubscribe {
        id: u16,
        filters: Vec<&'a [u8]>,
    },
    /// SUBACK or UNSUBACK, with a code for each filter. The UNSUBACK of 3.1.1 has none.
    Codes {
        id: u16,
        codes: &'a [u8],
    },
    Disconnect(Reason<'a>),
    Other,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reason<'a> {
    pub(crate) code: u8,
    pub(crate) properties: Properties<'a>,
}

#[derive(Debug)]
pub(crate) struct Connect<'a> {
    pub(crate) level: u8,
    pub(crate) is_clean: bool,
    pub(crate) keep_alive: u16,
    pub(crate) properties: Properties<'a>,
    pub(crate) client_id: &'a [u8],
    pub(crate) will: Option<Will<'a>>,
    pub(crate) user: Option<&'a [u8]>,
    pub(crate) password: Option<&'a [u8]>,
}

#[derive(Debug)]
pub(crate) struct Will<'a> {
    pub(crate) head: PublishHead<'a>,
    pub(crate) body: &'a [u8],
}

/// All of a PUBLISH but its body.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PublishHead<'a> {
    pub(crate) qos: u8,
    pub(crate) is_retained: bool,
    pub(crate) topic: &'a [u8],
    pub(crate) id: Option<u16>,
    pub(crate) properties: Properties<'a>,
}

impl Connect<'_> {
    pub(crate) fn version(&self) -> Version {
        if self.level == 5 { Version::V5 } else { Version::V3 }
    }
}

fn properties(version: Version, input: &[u8]) -> Parsed<'_, Properties<'_>> {
    cond(version == Version::V5, Properties::parse).map(Option::unwrap_or_default).parse(input)
}

/// Reads the code and the properties, of which MQTT 5 may leave out either both or the second.
fn reason(version: Version, input: &[u8]) -> Parsed<'_, Reason<'_>> {
    if input.is_empty() || version == Version::V3 {
        return Ok((input, Reason::default()));
    }
    let (input, code) = be_u8(input)?;
    let (input, properties) = cond(!input.is_empty(), Properties::parse).parse(input)?;
    Ok((input, Reason { code, properties: properties.unwrap_or_default() }))
}

fn packet_id(input: &[u8]) -> Parsed<'_, u16> {
    verify(be_u16, |&id| id != 0).parse(input)
}

fn filter(input: &[u8]) -> Parsed<'_, &[u8]> {
    verify(string, |filter: &[u8]| !filter.is_empty() && !filter.contains(&0)).parse(input)
}

fn connect(input: &[u8]) -> Parsed<'_, Control<'_>> {
    let name = verify(string, |name: &[u8]| matches!(name, b"MQTT" | b"MQIsdp"));
    let (input, (_, level, flags, keep_alive)) = (name, be_u8.map(|level| level & 0x7f), be_u8, be_u16).parse(input)?;
    let version = if level == 5 { Version::V5 } else { Version::V3 };
    let is_set = |bit: u8| flags & 1 << bit != 0;
    let will = (|input| properties(version, input), string, string).map(|(properties, topic, body)| Will {
        head: PublishHead { qos: flags >> 3 & 3, is_retained: is_set(5), topic, id: None, properties },
        body,
    });
    // 3.1 lets a client announce a user or a password and leave it out.
    let secret = |bit: u8| cond(is_set(bit), opt(string)).map(Option::flatten);
    let (input, (properties, client_id, will, user, password)) =
        (|input| properties(version, input), string, cond(is_set(2), will), secret(7), secret(6)).parse(input)?;
    let connect = Connect { level, is_clean: is_set(1), keep_alive, properties, client_id, will, user, password };
    Ok((input, Control::Connect(connect)))
}

fn fields(kind: Kind, version: Version, input: &[u8]) -> Parsed<'_, Control<'_>> {
    let properties = |input| properties(version, input);
    let reason = |input| reason(version, input);
    match kind {
        Kind::Connect => connect(input),
        // A server that lacks version 5 says so in the form of 3.1.1.
        Kind::ConnAck => (verify(be_u8, |&flags| flags <= 1), be_u8, cond(input.len() > 2, properties))
            .map(|(flags, code, properties)| Control::ConnAck {
                is_resumed: flags == 1,
                reason: Reason { code, properties: properties.unwrap_or_default() },
            })
            .parse(input),
        Kind::PubAck | Kind::PubRec => {
            (packet_id, reason).map(|(id, reason)| Control::Answer { id, reason }).parse(input)
        }
        Kind::PubRel | Kind::PubComp => (packet_id, reason).map(|_| Control::Other).parse(input),
        Kind::Subscribe => (packet_id, properties, many1((filter, be_u8)))
            .map(|(id, _, filters)| Control::Subscribe { id, filters })
            .parse(input),
        Kind::Unsubscribe => (packet_id, properties, many1(filter))
            .map(|(id, _, filters)| Control::Unsubscribe { id, filters })
            .parse(input),
        Kind::SubAck | Kind::UnsubAck => {
            let has_codes = kind == Kind::SubAck || version == Version::V5;
            let codes = verify(rest, |codes: &[u8]| codes.is_empty() != has_codes);
            (packet_id, properties, codes).map(|(id, _, codes)| Control::Codes { id, codes }).parse(input)
        }
        Kind::Disconnect => reason.map(Control::Disconnect).parse(input),
        Kind::Auth if version == Version::V5 => reason.map(|_| Control::Other).parse(input),
        Kind::PingReq | Kind::PingResp => Ok((input, Control::Other)),
        Kind::Auth | Kind::Publish => Err(nom::Err::Error(())),
    }
}

impl<'a> Control<'a> {
    /// Reads a whole packet.
    pub(crate) fn parse(fixed: Fixed, version: Version, packet: &'a [u8]) -> Option<Control<'a>> {
        let input = packet.get(fixed.start..fixed.end)?;
        Some(all_consuming(|input| fields(fixed.kind, version, input)).parse(input).ok()?.1)
    }
}

impl<'a> PublishHead<'a> {
    /// Reads the start of a packet, and also gives as much of the body as is there.
    pub(crate) fn parse(fixed: Fixed, version: Version, packet: &'a [u8]) -> Option<(PublishHead<'a>, &'a [u8])> {
        let input = packet.get(fixed.start..fixed.end.min(packet.len()))?;
        let (body, (topic, id, properties)) =
            (string, cond(fixed.qos() > 0, be_u16), |input| properties(version, input)).parse(input).ok()?;
        Some((PublishHead { qos: fixed.qos(), is_retained: fixed.is_retained(), topic, id, properties }, body))
    }
}
