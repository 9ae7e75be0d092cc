//! Scrubs one direction of a 1.0 connection, frame by frame.

mod sections;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use self::values::Treatment;
use super::wire::frame::{self, HEADER_LEN, Header, LONGEST_HEAD, Start, Transfer};
use super::wire::spec::Composite;
use super::wire::value::{Head, Item};
use crate::protocol::sasl;
use crate::protocol::scrubbing::{MOST_PIECES, Place, Policy, Scattered, Scrubber, overwrite};
use crate::transport::spool::Offset;

/// A header's offset counts words in one byte.
const LONGEST_START: usize = 4 * 255 + LONGEST_HEAD;
const MOST_LINKS: usize = 4096;

/// A link has a channel and a handle.
type LinkId = (u16, u32);

#[derive(Default)]
struct Frames {
    /// Each of these messages has its delivery id, and awaits more frames.
    messages: BTreeMap<LinkId, (Option<u32>, Scattered)>,
    pieces: usize,
    /// Frames have been lost, so one on any other link may be from the middle of a message.
    resumed: Option<BTreeSet<LinkId>>,
    /// The rest of these messages is not to be read as sections. Each has its delivery id.
    cut: BTreeMap<LinkId, Option<u32>>,
    /// The bodies on these links declare queues and bindings.
    management: BTreeSet<LinkId>,
    /// The latest frame goes on this far.
    due: Offset,
}

/// `is_in_step` says that `start` is the first byte that this side has sent.
pub(super) fn scrub(start: Offset, is_in_step: bool, scrubber: &mut Scrubber<'_, '_>) {
    let is_in_step = is_in_step || frame::greeting(scrubber.editor.read(start, HEADER_LEN)).is_some();
    let mut frames = Frames { due: start, resumed: (!is_in_step).then(BTreeSet::new), ..Frames::default() };
    let mut next = if is_in_step { Some(start) } else { scrubber.editor.find_frame(start, start, frame::probe) };
    while let Some(at) = next {
        next = frames.scrub(at, scrubber).or_else(|| {
            frames.lose_frames(scrubber);
            scrubber.editor.find_frame(at + 1, frames.due, frame::probe)
        });
    }
}

pub(crate) fn scrub_sections(scrubber: &mut Scrubber<'_, '_>, bytes: &Scattered) {
    sections::scrub(bytes, false, scrubber);
}

/// Scrubs a whole performative, or one of SASL.
fn performative(kind: Composite, encoded: &[u8], policy: &mut Policy<'_>) -> Vec<u8> {
    let place = match kind {
        Composite::Open => Place::Peer,
        Composite::Attach | Composite::Flow => Place::Arguments,
        _ => Place::Headers,
    };
    let mut out = values::scrubbed(encoded, Treatment::Entries(place), policy);
    let Some((item, _)) = Item::parse(encoded) else { return out };
    let [first, second] = item.fields();
    let (mechanism, secret) = match kind {
        Composite::SaslInit => (first.text(), second.text()),
        Composite::SaslChallenge | Composite::SaslResponse => (None, first.text()),
        Composite::SaslOutcome => (None, second.text()),
        _ => return out,
    };
    match secret {
        Some(secret) => {
            let scrubbed = sasl::scrubbed(mechanism.unwrap_or_default(), secret, policy.user_claims);
            overwrite(&mut out, encoded, secret, &scrubbed);
            out
        }
        None if matches!(kind, Composite::SaslInit | Composite::SaslOutcome) && second.is_null() => out,
        None => values::scrubbed(encoded, Treatment::Hide, policy),
    }
}

impl Frames {
    /// Gives the start of the next frame, or `None` if this is none.
    fn scrub(&mut self, at: Offset, scrubber: &mut Scrubber<'_, '_>) -> Option<Offset> {
        let editor = &mut scrubber.editor;
        let (header, kind, end) = match frame::start(editor.read(at, LONGEST_START)).ok()? {
            Start::Frame { header, performative, end } => (header, performative, end),
            Start::Greeting => {
                editor.keep(at, HEADER_LEN);
                return Some(at + HEADER_LEN as i64);
            }
            Start::Heartbeat(header) => {
                editor.keep(at, HEADER_LEN);
                return Some(at + header.len as i64);
            }
            Start::Short(_) => {
                editor.keep(at, HEADER_LEN);
                let header = Header::parse(editor.read(at, HEADER_LEN))?;
                self.lose_frames(scrubber);
                return Some(at + header.len as i64);
            }
        };
        editor.keep(at, HEADER_LEN);
        self.due = at + header.len as i64;
        let start = at + header.offset as i64;
        let encoded = editor.read(start, end - header.offset).to_vec();
        if frame::performative(&encoded).is_none() {
            editor.keep(start, Head::parse(&encoded).ok().flatten().map_or(0, |head| head.len));
            self.lose_frames(scrubber);
            return Some(self.due);
        }
        editor.write(start, &performative(kind, &encoded, scrubber.policy));
        match (kind, Item::parse(&encoded)) {
            (Composite::Attach, Some((attach, _))) => self.attach(header.channel, attach),
            (Composite::Transfer, _) => match Transfer::parse(&encoded) {
                Some(transfer) => self.transfer(header.channel, &transfer, at + end as i64, scrubber),
                None => self.lose_frames(scrubber),
            },
            _ => {}
        }
        Some(self.due)
    }

    fn attach(&mut self, channel: u16, attach: Item<'_>) {
        let [_, handle, _, _, _, source, target] = attach.fields();
        let Some(link) = handle.number().map(|handle| (channel, handle as u32)) else { return };
        let is_management = |end: &Item<'_>| end.fields::<1>()[0].text() == Some(b"/management");
        if [source, target].iter().any(is_management) && self.management.len() < MOST_LINKS {
            self.management.insert(link);
        } else {
            self.management.remove(&link);
        }
    }

    fn transfer(&mut self, channel: u16, transfer: &Transfer, payload: Offset, scrubber: &mut Scrubber<'_, '_>) {
        let link = (channel, transfer.handle);
        let id = transfer.delivery_id;
        if id.is_some() && self.messages.get(&link).is_some_and(|(own, _)| *own != id) {
            self.finish(link, scrubber);
        }
        if !self.messages.contains_key(&link) {
            let is_first_seen =
                self.resumed.as_mut().is_some_and(|links| links.len() < MOST_LINKS && links.insert(link));
            let cut = self.cut.remove(&link);
            if cut.is_some_and(|own| id.is_none() || own == id) || (is_first_seen && id.is_none()) {
                if transfer.more && self.cut.len() < MOST_LINKS {
                    self.cut.insert(link, cut.flatten());
                }
                return;
            }
        }
        self.messages.entry(link).or_insert_with(|| (id, Scattered::default())).1.push(payload..self.due);
        self.pieces += 1;
        if !transfer.more || transfer.aborted {
            self.finish(link, scrubber);
        } else if self.pieces >= MOST_PIECES || self.messages.len() > MOST_LINKS {
            self.lose_frames(scrubber);
        }
    }

    fn finish(&mut self, link: LinkId, scrubber: &mut Scrubber<'_, '_>) {
        if let Some((_, bytes)) = self.messages.remove(&link) {
            self.pieces -= bytes.pieces();
            sections::scrub(&bytes, self.management.contains(&link), scrubber);
        }
    }

    fn lose_frames(&mut self, scrubber: &mut Scrubber<'_, '_>) {
        while let Some((&link, &(id, _))) = self.messages.first_key_value() {
            self.finish(link, scrubber);
            if self.cut.len() < MOST_LINKS {
                self.cut.insert(link, id);
            }
        }
        // A handle may have passed to another link unseen.
        self.management.clear();
        self.resumed = Some(BTreeSet::new());
    }
}
