//! Joins the transfer frames of 1.0 messages, which links may interleave.

use std::collections::{BTreeMap, BTreeSet};

use memchr::memmem;

use super::sections::Sections;
use crate::protocol::amqp10::raw::Raw;
use crate::protocol::amqp10::wire::frame::Transfer;
use crate::protocol::amqp10::wire::spec::Composite;
use crate::protocol::amqp10::wire::value::Item;
use crate::protocol::framer::Output;

const ASSEMBLY_OVERHEAD: usize = 1024;
/// So many of the messages that a gap has cut are remembered. Few links are in mid-message at once.
const MOST_REMEMBERED: usize = 4;
/// A connection usually has one link for tokens. Once it has this many, all of its bodies are taken for tokens.
const MOST_TOKEN_LINKS: usize = 256;
const MOST_RESUMED_LINKS: usize = 4096;

/// A link is known by its channel and its handle.
type LinkId = (u16, u32);

/// The unfinished messages of one direction.
#[derive(Default)]
pub(super) struct Transfers {
    current: Option<Assembly>,
    interleaved: BTreeMap<LinkId, Assembly>,
    interleaved_bytes: usize,
    /// These links lead to or from `$cbs`, so their bodies are tokens.
    token_links: BTreeSet<LinkId>,
    /// After a loss, this lists the links that have had a transfer since. On any other, the rest of a message may come
    /// without its start.
    resumed: Option<BTreeSet<LinkId>>,
}

struct Assembly {
    channel: u16,
    transfer: Transfer,
    /// The sections are `None` for the rest of a message that has been reported, or whose start was lost.
    sections: Option<Sections>,
    is_first_frame: bool,
    may_lack_start: bool,
}

impl Assembly {
    fn buffered_bytes(&self) -> usize {
        ASSEMBLY_OVERHEAD + self.sections.as_ref().map_or(0, Sections::buffered_bytes)
    }

    fn report(&mut self, is_whole: bool, out: &mut Output<'_, Raw>) {
        if let Some(sections) = self.sections.take() {
            let (mut message, fault) = sections.finish(is_whole && !self.transfer.aborted);
            if let Some(reason) = fault {
                out.malformed(reason);
            }
            message.channel = self.channel;
            message.transfer = self.transfer.clone();
            out.frame(Raw::Transfer(message));
        }
    }
}

impl Transfers {
    pub(super) fn buffered_bytes(&self) -> usize {
        self.interleaved_bytes + self.current.as_ref().map_or(0, Assembly::buffered_bytes)
    }

    fn take(&mut self, link: LinkId) -> Option<Assembly> {
        let assembly = self.interleaved.remove(&link)?;
        self.interleaved_bytes -= assembly.buffered_bytes();
        Some(assembly)
    }

    /// Follows the beginnings and ends of links.
    pub(super) fn note(&mut self, channel: u16, performative: Composite, bytes: &[u8], out: &mut Output<'_, Raw>) {
        let handle = |place| Some(Item::parse(bytes)?.0.items().nth(place)?.number()? as u32);
        let handles = match performative {
            Composite::Attach => handle(1).map(|own| (own, own)),
            Composite::Detach => handle(0).map(|own| (own, own)),
            Composite::Begin | Composite::End => Some((0, u32::MAX)),
            _ => None,
        };
        let Some((first, last)) = handles.map(|(first, last)| ((channel, first), (channel, last))) else { return };
        while let Some((&link, _)) = self.interleaved.range(first..=last).next()
            && let Some(mut unfinished) = self.take(link)
        {
            unfinished.report(false, out);
        }
        if self.token_links.len() < MOST_TOKEN_LINKS {
            self.token_links.retain(|link| !(first..=last).contains(link));
            if performative == Composite::Attach && memmem::find(bytes, b"$cbs").is_some() {
                self.token_links.insert(first);
            }
        }
    }

    pub(super) fn begin_frame(&mut self, channel: u16, transfer: Transfer, out: &mut Output<'_, Raw>) {
        debug_assert!(self.current.is_none(), "the previous frame has ended");
        let link = (channel, transfer.handle);
        if let Some(mut earlier) = self.take(link) {
            if transfer.delivery_id.is_none() || transfer.delivery_id == earlier.transfer.delivery_id {
                earlier.transfer.settled |= transfer.settled;
                earlier.transfer.more = transfer.more;
                earlier.transfer.aborted = transfer.aborted;
                earlier.is_first_frame = false;
                self.current = Some(earlier);
                return;
            }
            earlier.report(false, out);
        }
        if self.resumed.as_ref().is_some_and(|resumed| resumed.len() == MOST_RESUMED_LINKS) {
            self.resumed = None;
        }
        let may_lack_start = self.resumed.as_mut().is_some_and(|resumed| resumed.insert(link));
        if transfer.delivery_id.is_none() && !may_lack_start {
            out.malformed("it continues a message that has not begun");
        }
        let is_secret = self.token_links.contains(&link) || self.token_links.len() == MOST_TOKEN_LINKS;
        let sections = transfer.delivery_id.map(|_| Sections::new(is_secret));
        self.current = Some(Assembly { channel, transfer, sections, is_first_frame: true, may_lack_start });
    }

    /// Returns `false` if the message should be made of sections, and these bytes show that it is not.
    pub(super) fn payload(&mut self, data: &[u8], out: &mut Output<'_, Raw>) -> bool {
        let Some(current) = &mut self.current else { return true };
        let Some(sections) = &mut current.sections else { return true };
        let is_readable = sections.feed(data, out.origin.kept_body_bytes);
        // A later frame may repeat the delivery's id, so only its content tells it from a first one.
        if !is_readable && current.may_lack_start && sections.is_blank() {
            current.sections = None;
            return true;
        }
        is_readable || current.transfer.message_format != 0
    }

    pub(super) fn lose(&mut self, len: usize) {
        if let Some(Assembly { sections: Some(sections), .. }) = &mut self.current {
            sections.lose(len);
        }
    }

    /// Says whether the current frame is known to hold no token.
    pub(super) fn may_be_shown(&self) -> bool {
        self.current.as_ref().and_then(|current| current.sections.as_ref()).is_some_and(Sections::may_be_shown)
    }

    pub(super) fn is_in_first_frame(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.is_first_frame)
    }

    pub(super) fn end_frame(&mut self, out: &mut Output<'_, Raw>) {
        match self.current.take() {
            Some(own) if own.transfer.more && !own.transfer.aborted => self.set_aside(own),
            Some(mut own) => own.report(true, out),
            None => {}
        }
    }

    fn set_aside(&mut self, own: Assembly) {
        self.interleaved_bytes += own.buffered_bytes();
        self.interleaved.insert((own.channel, own.transfer.handle), own);
    }

    /// Reports all unfinished messages, as any frames may be missing. What still comes of them is passed over.
    pub(super) fn abandon(&mut self, out: &mut Output<'_, Raw>) {
        self.interleaved_bytes = 0;
        self.expect_fragments();
        let unfinished = std::mem::take(&mut self.interleaved).into_values().chain(self.current.take());
        for (place, mut own) in unfinished.enumerate() {
            own.report(false, out);
            if own.transfer.more && place < MOST_REMEMBERED {
                self.set_aside(own);
            }
        }
    }

    pub(super) fn expect_fragments(&mut self) {
        self.resumed = Some(BTreeSet::new());
    }
}
