//! Encodes STOMP frames, well formed or not.

use crate::talk::{PASSWORD, Talk, Turn};

pub(crate) const PORT: u16 = 61613;

/// `headers` are parted by spaces.
pub(crate) fn frame(command: &str, headers: &str, body: &str) -> Vec<u8> {
    let lines: String = headers.split_whitespace().map(|header| format!("{header}\n")).collect();
    format!("{command}\n{lines}\n{body}\0").into()
}

pub(crate) fn send(destination: &str, more: &str, body: &str) -> Vec<u8> {
    frame("SEND", &format!("destination:{destination} {more}"), body)
}

pub(crate) fn receipt(id: &str) -> Vec<u8> {
    frame("RECEIPT", &format!("receipt-id:{id}"), "")
}

fn id(subscription: &str, tag: u64) -> String {
    format!("T_{subscription}@@session-1@@{tag}")
}

/// Makes a MESSAGE as RabbitMQ does. A `redelivered` among `more` comes first, and so counts.
pub(crate) fn message(subscription: &str, tag: u64, destination: &str, more: &str, body: &str) -> Vec<u8> {
    let (id, len) = (id(subscription, tag), body.len());
    let own = format!("subscription:{subscription} destination:{destination} message-id:{id} ack:{id}");
    [frame("MESSAGE", &format!("{own} {more} redelivered:false content-length:{len}"), body), b"\n".into()].concat()
}

pub(crate) fn settle(command: &str, subscription: &str, tag: u64, more: &str) -> Vec<u8> {
    frame(command, &format!("id:{} {more}", id(subscription, tag)), "")
}

pub(crate) fn login_to<'a>(talk: &'a mut Talk, user: &str, server: &str) -> Turn<'a> {
    super::connect(talk, PORT)
        .client(&frame("CONNECT", &format!("accept-version:1.2 host:/ login:{user} passcode:{PASSWORD}"), ""))
        .broker(&frame("CONNECTED", &format!("version:1.2 server:{server} heart-beat:0,0"), ""))
}

pub(crate) fn login<'a>(talk: &'a mut Talk, user: &str) -> Turn<'a> {
    login_to(talk, user, "RabbitMQ/4.2.5")
}

pub(crate) fn subscribe<'a>(turn: Turn<'a>, id: &str, destination: &str, ack: &str) -> Turn<'a> {
    let headers = format!("id:{id} destination:{destination} ack:{ack} receipt:subscribed");
    turn.client(&frame("SUBSCRIBE", &headers, "")).broker(&receipt("subscribed"))
}
