//! The parallel parsing stage: a pure function from a batch of frames to owned, protocol-neutral values.

pub(crate) mod identity;
mod inspect;
mod schema;
mod scratch;
mod v091;
pub(crate) mod v10;

pub(crate) use inspect::Inspection;

use self::scratch::Scratch;
use crate::amqp::Layout;
use crate::amqp::v091::frame;
use crate::amqp::v091::method::Settlement;
use crate::amqp::v091::spec::Method;
use crate::base::{Health, prefetch_start};
use crate::record::{Fields, Frame, Message, PREFETCH_DISTANCE};
use crate::stream::item::{Item, Items, Notice, Raw, What};

#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// The claims that name an OAuth 2 token's user, best first.
    pub(crate) user_claims: Vec<String>,
    pub(crate) inspection: Inspection,
}

impl Options {
    pub(crate) const USER_CLAIMS: [&str; 3] = ["preferred_username", "sub", "client_id"];
}

impl Default for Options {
    fn default() -> Options {
        Options { user_claims: Options::USER_CLAIMS.map(String::from).into(), inspection: Inspection::default() }
    }
}

#[derive(Debug)]
pub(crate) enum Decoded {
    Message(Box<Message>),
    Settle {
        channel: u16,
        settlement: Settlement,
    },
    Method(Box<Request>),
    Transfer(Box<v10::Transfer>),
    Disposition(Box<v10::Disposition>),
    Performative(Box<v10::Performative>),
    Heartbeat,
    Copy(Box<Frame>),
    /// The frame was whole, but what it meant is lost.
    Malformed(&'static str),
}

/// A 0-9-1 method, with the user in place of any secret.
#[derive(Debug)]
pub(crate) struct Request {
    pub(crate) channel: u16,
    pub(crate) method: Method,
    pub(crate) fields: Fields,
}

#[derive(Debug, Default)]
pub(crate) struct Events {
    pub(crate) items: Vec<Item<Decoded>>,
    pub(crate) health: Health,
}

pub(crate) fn decode(batch: Items, options: &Options) -> Events {
    let Items { items, bytes } = batch;
    let mut events = Events { items: Vec::with_capacity(items.len()), health: Health::default() };
    let mut scratch = Scratch::default();
    let mut items = items.into_iter();
    while let Some(Item { slot, stamp, what }) = items.next() {
        if let Some(Item { what: What::Frame(_, Raw::Content(soon)), .. }) = items.as_slice().get(PREFETCH_DISTANCE) {
            prefetch_start(&soon.bytes, 128);
        }
        let mut push = |what| events.items.push(Item { slot, stamp, what });
        let (from, raw) = match what {
            What::Frame(from, raw) => (from, raw),
            What::Notice(notice) => {
                push(What::Notice(notice));
                continue;
            }
        };
        let decoded = match raw {
            Raw::Method { protocol, channel, payload } => {
                v091::method(from, protocol, channel, &bytes[payload], options)
            }
            Raw::Content(content) => {
                let (message, fault) = v091::message(from, content, &mut scratch);
                if let Some(reason) = fault {
                    push(What::Notice(Notice::Malformed { from, reason }));
                }
                let Some(mut message) = message else { continue };
                options.inspection.apply(&mut message, &mut events.health);
                Decoded::Message(message)
            }
            Raw::Heartbeat => Decoded::Heartbeat,
            Raw::Performative { channel, payload } => v10::performative(channel, &bytes[payload], options),
            Raw::Transfer(transferred) => {
                let mut transfer = v10::transfer(from, *transferred, &mut scratch);
                options.inspection.apply(&mut transfer.message, &mut events.health);
                Decoded::Transfer(transfer)
            }
            Raw::Copy { layout, bytes: own, wire_len } => {
                let bytes = match layout {
                    Layout::V091(frame::Kind::Method, _) => v091::without_secrets(&bytes[own]),
                    Layout::V091(..) => bytes[own].into(),
                    Layout::V10 { .. } => v10::without_secrets(&bytes[own]),
                };
                Decoded::Copy(Box::new(Frame { from, layout, bytes, wire_len }))
            }
        };
        push(What::Frame(from, decoded));
    }
    events
}
