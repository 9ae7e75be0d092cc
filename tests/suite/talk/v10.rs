//! Conversations in AMQP 1.0: one session, on channel 1 of the client and channel 5 of the broker.

use super::frames::long;
use super::{PASSWORD, Talk, Turn};

pub(crate) const NULL: &[u8] = &[0x40];
pub(crate) const TRUE: &[u8] = &[0x41];
pub(crate) const FALSE: &[u8] = &[0x42];
pub(crate) const ACCEPTED: &[u8] = &[0, 0x53, 0x24, 0x45];
pub(crate) const REJECTED: &[u8] = &[0, 0x53, 0x25, 0x45];
pub(crate) const RELEASED: &[u8] = &[0, 0x53, 0x26, 0x45];
pub(crate) const CLIENT: u16 = 1;
pub(crate) const BROKER: u16 = 5;

fn sized(short_code: u8, bytes: &[u8]) -> Vec<u8> {
    u8::try_from(bytes.len())
        .map_or_else(|_| [vec![short_code + 0x10], long(bytes)].concat(), |len| [&[short_code, len], bytes].concat())
}

pub(crate) fn binary(bytes: &[u8]) -> Vec<u8> {
    sized(0xa0, bytes)
}

pub(crate) fn string(text: &str) -> Vec<u8> {
    sized(0xa1, text.as_bytes())
}

pub(crate) fn symbol(text: &str) -> Vec<u8> {
    sized(0xa3, text.as_bytes())
}

pub(crate) fn uint(number: u32) -> Vec<u8> {
    [&[0x70][..], &number.to_be_bytes()].concat()
}

fn compound(code: u8, items: &[&[u8]]) -> Vec<u8> {
    [vec![code], long(&[&(items.len() as u32).to_be_bytes()[..], &items.concat()].concat())].concat()
}

pub(crate) fn map(entries: &[&[u8]]) -> Vec<u8> {
    compound(0xd1, entries)
}

pub(crate) fn described(code: u8, value: &[u8]) -> Vec<u8> {
    [&[0, 0x53, code], value].concat()
}

pub(crate) fn composite(code: u8, fields: &[&[u8]]) -> Vec<u8> {
    described(code, &compound(0xd0, fields))
}

pub(crate) fn data(body: &str) -> Vec<u8> {
    described(0x75, &binary(body.as_bytes()))
}

pub(crate) fn frame(channel: u16, body: &[u8]) -> Vec<u8> {
    [&(8 + body.len() as u32).to_be_bytes()[..], &[2, u8::from(body[2] >= 0x40)], &channel.to_be_bytes(), body].concat()
}

/// `rest` are the fields from `settled` on.
pub(crate) fn transfer(channel: u16, (handle, id): (u32, u32), rest: &[&[u8]], sections: &[u8]) -> Vec<u8> {
    let start = [uint(handle), uint(id), binary(&id.to_be_bytes()), uint(0)];
    let fields: Vec<&[u8]> = start.iter().map(Vec::as_slice).chain(rest.iter().copied()).collect();
    frame(channel, &[&composite(0x14, &fields), sections].concat())
}

pub(crate) fn disposition(channel: u16, [first, last]: [u32; 2], state: &[u8]) -> Vec<u8> {
    frame(channel, &composite(0x15, &[TRUE, &uint(first), &uint(last), TRUE, state]))
}

/// As RabbitMQ first delivers what was sent to a queue.
pub(crate) fn delivered(queue: &str, sections: &[u8]) -> Vec<u8> {
    let route = map(&[&symbol("x-exchange"), &string(""), &symbol("x-routing-key"), &string(queue)]);
    [&composite(0x70, &[FALSE, NULL, NULL, TRUE]), &described(0x72, &route), sections].concat()
}

impl Talk {
    pub(crate) fn offer_v10(&mut self, user: &str) -> Turn<'_> {
        let init = composite(0x41, &[&symbol("PLAIN"), &binary(format!("\0{user}\0{PASSWORD}").as_bytes())]);
        let mechanisms = frame(0, &composite(0x40, &[&symbol("PLAIN")]));
        self.connect()
            .client(b"AMQP\x03\x01\0\0")
            .broker(&[&b"AMQP\x03\x01\0\0"[..], &mechanisms].concat())
            .client(&frame(0, &init))
    }

    pub(crate) fn login_v10(&mut self, user: &str) -> Turn<'_> {
        let properties = map(&[&symbol("product"), &string("RabbitMQ")]);
        let open = |last: &[u8]| {
            let fields = [&string("box"), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, last];
            [&b"AMQP\0\x01\0\0"[..], &frame(0, &composite(0x10, &fields))].concat()
        };
        self.offer_v10(user)
            .broker(&frame(0, &composite(0x44, &[&[0x50, 0]])))
            .client(&open(NULL))
            .broker(&open(&properties))
            .client(&frame(CLIENT, &composite(0x11, &[NULL])))
            .broker(&frame(BROKER, &composite(0x11, &[&[0x60, 0, CLIENT as u8]])))
    }
}

impl Turn<'_> {
    /// Both peers give the link this handle.
    pub(crate) fn attach(self, handle: u32, client_sends: bool, address: &str) -> Self {
        let (own, other) = (string(address), string("client"));
        let (source, target) = if client_sends { (other, own) } else { (own, other) };
        let attach = |channel, receives: bool| {
            let (name, role) = (string(&format!("link{handle}")), if receives { TRUE } else { FALSE });
            let ends = [composite(0x28, &[&source]), composite(0x29, &[&target])];
            frame(channel, &composite(0x12, &[&name, &uint(handle), role, NULL, NULL, &ends[0], &ends[1]]))
        };
        self.client(&attach(CLIENT, !client_sends)).broker(&attach(BROKER, client_sends))
    }

    /// On link 0.
    pub(crate) fn send(self, id: u32, sections: &[u8]) -> Self {
        self.client(&transfer(CLIENT, (0, id), &[], sections))
    }

    /// On link 1.
    pub(crate) fn receive(self, id: u32, sections: &[u8]) -> Self {
        self.broker(&transfer(BROKER, (1, id), &[], sections))
    }
}
