//! Scrubs one direction of a STOMP connection, frame by frame.

use memchr::{memchr, memmem};

use super::decode::property;
use super::wire::frame::{self, Command, Head};
use crate::model::Limits;
use crate::protocol::sasl;
use crate::protocol::scrubbing::{Place, Policy, Scattered, Scrubber, masked_urls, overwrite};
use crate::transport::spool::{Editor, Offset};

const USUAL_HEAD: usize = 2048;
const CHUNK: usize = 64 << 10;
/// The first line of an error may be this long.
const LONGEST_ERROR: usize = 512;

pub(super) fn scrub(start: Offset, is_in_step: bool, scrubber: &mut Scrubber<'_, '_>) {
    let mut next = if is_in_step { Some(start) } else { scrubber.editor.find_frame(start, start, frame::probe) };
    while let Some(at) = next {
        next = one_frame(at, scrubber).or_else(|| scrubber.editor.find_frame(at + 1, at, frame::probe));
    }
}

/// Gives the start of the next frame, or `None` if that is not known.
fn one_frame(at: Offset, scrubber: &mut Scrubber<'_, '_>) -> Option<Offset> {
    let editor = &mut scrubber.editor;
    let line_ends = editor.read(at, USUAL_HEAD).iter().take_while(|byte| matches!(byte, b'\n' | b'\r')).count();
    if line_ends > 0 {
        editor.keep(at, line_ends);
        return Some(at + line_ends as i64);
    }
    let is_usual = Head::parse(editor.read(at, USUAL_HEAD), usize::MAX).ok()?.is_some();
    let captured = editor.read(at, if is_usual { USUAL_HEAD } else { Limits::BUFFERED_CONTROL }).to_vec();
    let head = Head::parse(&captured, usize::MAX).ok()??;
    let start = at + head.len as i64;
    let end = head.content_length.map_or_else(|| find_nul(start, editor), |len| Some(start + len as i64));
    if end.is_some_and(|end| !matches!(editor.read(end, 1), [] | [0])) {
        return None;
    }
    editor.write(at, &headers(&head, &captured, scrubber.policy));
    let end = end?;
    let reason = if head.command == Command::Error {
        reason(editor.read(start, LONGEST_ERROR.min((end - start) as usize)))
    } else {
        Vec::new()
    };
    let body = Scattered::of(start..end);
    scrubber.hide(&body, 0..body.len, &reason);
    scrubber.editor.keep(end, 1);
    Some(end + 1)
}

/// Gives `None` if a hole comes first.
fn find_nul(mut at: Offset, editor: &mut Editor<'_>) -> Option<Offset> {
    loop {
        let chunk = Some(editor.read(at, CHUNK)).filter(|chunk| !chunk.is_empty())?;
        match memchr(0, chunk) {
            Some(place) => return Some(at + place as i64),
            None => at += chunk.len() as i64,
        }
    }
}

/// An error may quote the frame that is refused. So only a first line such as RabbitMQ's `NOT_FOUND - no exchange` stays.
fn reason(body: &[u8]) -> Vec<u8> {
    let code_len = body.iter().take_while(|&&byte| byte.is_ascii_uppercase() || byte == b'_').count();
    let is_reply_text = code_len > 0 && body[code_len..].starts_with(b" - ");
    body.split_inclusive(|&byte| byte == b'\n').next().filter(|_| is_reply_text).unwrap_or_default().into()
}

/// A receipt or a transaction is not among these. The broker passes those on as headers, so they are hidden alike.
fn own_headers(command: Command) -> &'static [&'static str] {
    match command {
        Command::Connect => &["accept-version", "client-id", "heart-beat", "host", "login"],
        Command::Connected => &["heart-beat", "server", "session", "version"],
        Command::Send => &["destination", "persistent"],
        Command::Message => &["ack", "destination", "message-id", "persistent", "redelivered", "subscription"],
        Command::Subscribe | Command::Unsubscribe => {
            &["ack", "auto-delete", "destination", "durable", "exclusive", "id", "persistent", "prefetch-count"]
        }
        Command::Ack | Command::Nack => &["id", "message-id", "requeue", "subscription"],
        Command::Error => &["content-type", "message", "subscription", "version"],
        Command::Begin | Command::Commit | Command::Abort | Command::Disconnect | Command::Receipt => &[],
    }
}

fn is_kept(command: Command, name: &[u8], value: &[u8], policy: &Policy<'_>) -> bool {
    let quotes_login = || [&b"passcode"[..], b"eyJ"].iter().any(|mark| memmem::find(value, mark).is_some());
    match (command, property(name)) {
        _ if name == b"content-length" => true,
        (Command::Error, _) if quotes_login() => false,
        _ if own_headers(command).iter().any(|own| own.as_bytes() == name) => true,
        (Command::Send | Command::Message, Some(property)) => !policy.redacts(property.name().as_bytes()),
        (Command::Send | Command::Message, None) => policy.keeps(Place::Headers, name),
        (Command::Subscribe | Command::Unsubscribe, _) => policy.keeps(Place::Arguments, name),
        _ => false,
    }
}

/// Gives the command and the headers.
fn headers(head: &Head<'_>, frame: &[u8], policy: &mut Policy<'_>) -> Vec<u8> {
    let mut out = frame[..head.len].to_vec();
    for (name, value) in head.headers {
        let new = match (head.command, name) {
            (Command::Connect, b"login") => {
                let [user, _] = sasl::scrubbed_pair(Some(value), None, policy.user_claims);
                user
            }
            (Command::Connect, b"passcode") => {
                let [_, password] = sasl::scrubbed_pair(None, Some(value), policy.user_claims);
                password
            }
            _ if is_kept(head.command, name, value, policy) => masked_urls(value),
            _ => policy.pseudonyms.text(value),
        };
        overwrite(&mut out, frame, value, &new);
    }
    out
}
