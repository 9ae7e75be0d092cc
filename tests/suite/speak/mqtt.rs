//! Encodes MQTT packets, well formed or not.

use crate::talk::{PASSWORD, Talk, Turn};

pub(crate) const PORT: u16 = 1883;
pub(crate) const DISCONNECT: &[u8] = &[0xe0, 0];
pub(crate) const QOS_0: u8 = 0;
pub(crate) const QOS_1: u8 = 2;
pub(crate) const RETAIN: u8 = 1;
/// RabbitMQ says in its CONNACK that it has neither QoS 2 nor shared subscriptions.
const ABILITIES: &[u8] = &[0x24, 1, 0x2a, 0];

pub(crate) fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

pub(crate) fn sized(bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    let mut len = bytes.len();
    while len > 0x7f {
        out.push(len as u8 | 0x80);
        len >>= 7;
    }
    out.push(len as u8);
    [&out, bytes].concat()
}

pub(crate) fn packet(first: u8, parts: &[&[u8]]) -> Vec<u8> {
    [vec![first], sized(&parts.concat())].concat()
}

pub(crate) fn correlation(data: &str) -> Vec<u8> {
    [vec![0x09], string(data)].concat()
}

pub(crate) fn user_property(name: &str, value: &str) -> Vec<u8> {
    [vec![0x26], string(name), string(value)].concat()
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Version {
    V3,
    V5,
}

#[derive(Clone, Default)]
pub(crate) struct Options<'a> {
    pub(crate) lasts: bool,
    pub(crate) is_resumed: bool,
    /// A will has a topic, a body and properties.
    pub(crate) will: Option<(&'a str, &'a str, &'a [u8])>,
}

impl Version {
    fn properties(self, properties: &[u8]) -> Vec<u8> {
        if self == Version::V5 { sized(properties) } else { Vec::new() }
    }

    /// The client's id is its user name.
    pub(crate) fn connect(self, user: &str, options: &Options<'_>) -> Vec<u8> {
        let flags = 0xc0 | if options.lasts { 0 } else { 2 } | if options.will.is_some() { 4 } else { 0 };
        let level = if self == Version::V5 { 5 } else { 4 };
        let expiry = self.properties(if options.lasts { &[0x11, 0, 0, 1, 0] } else { &[] });
        let will = options.will.map(|(topic, body, own)| [self.properties(own), string(topic), string(body)].concat());
        let head = [string("MQTT"), vec![level, flags, 0, 60], expiry, string(user)].concat();
        packet(0x10, &[&head, &will.unwrap_or_default(), &string(user), &string(PASSWORD)])
    }

    pub(crate) fn login_with<'a>(self, talk: &'a mut Talk, user: &str, options: &Options<'_>) -> Turn<'a> {
        let answer = packet(0x20, &[&[options.is_resumed.into(), 0], &self.properties(ABILITIES)]);
        super::connect(talk, PORT).client(&self.connect(user, options)).broker(&answer)
    }

    pub(crate) fn login<'a>(self, talk: &'a mut Talk, user: &str) -> Turn<'a> {
        self.login_with(talk, user, &Options::default())
    }

    pub(crate) fn subscribe<'a>(self, turn: Turn<'a>, filter: &str, qos: u8) -> Turn<'a> {
        let none = self.properties(&[]);
        turn.client(&packet(0x82, &[&[0, 1], &none, &string(filter), &[qos]]))
            .broker(&packet(0x90, &[&[0, 1], &none, &[qos]]))
    }

    /// The id is left out at QoS 0.
    pub(crate) fn publish_with(self, flags: u8, id: u16, topic: &str, properties: &[u8], body: &[u8]) -> Vec<u8> {
        let id = if flags & 6 == 0 { &[][..] } else { &id.to_be_bytes() };
        packet(0x30 | flags, &[&string(topic), id, &self.properties(properties), body])
    }

    pub(crate) fn publish(self, flags: u8, id: u16, topic: &str, body: &str) -> Vec<u8> {
        self.publish_with(flags, id, topic, &[], body.as_bytes())
    }

    pub(crate) fn ack(self, id: u16) -> Vec<u8> {
        packet(0x40, &[&id.to_be_bytes(), if self == Version::V5 { &[0] } else { &[] }])
    }
}
