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
/// Of the messages that a gap has cut. Few links are in mid-message at once.
const MOST_REMEMBERED: usize = 4;
/// A connection has one. With more, all of its bodies are taken for tokens.
const MOST_TOKEN_LINKS: usize = 256;
const MOST_RESUMED_LINKS: usize = 4096;

/// A channel and a handle.
type Link = (u16, u32);

/// The unfinished messages of one direction.
#[derive(Default)]
pub(super) struct Transfers {
    current: Option<Assembly>,
    interleaved: BTreeMap<Link, Assembly>,
    interleaved_bytes: usize,
    /// Those to or from `$cbs`.
    token_links: BTreeSet<Link>,
    /// After a loss, the links that have had a transfer since. On any other, the rest of a message may come without its start.
    resumed: Option<BTreeSet<Link>>,
}

struct Assembly {
    channel: u16,
    transfer: Transfer,
    /// `None` for the rest of a message that has been reported, or whose start was lost.
    sections: Option<Sections>,
    is_first_frame: bool,
    may_be_orphan: bool,
}

impl Assembly {
    fn buffered_bytes(&self) -> usize {
        ASSEMBLY_OVERHEAD + self.sections.as_ref().map_or(0, Sections::buffered_bytes)
    }

    fn report(&mut self, is_whole: bool, out: &mut Output<'_, Raw>) {
        if let Some(sections) = self.sections.take() {
            let mut message = sections.finish(is_whole && !self.transfer.aborted, out);
            (message.channel, message.transfer) = (self.channel, self.transfer.clone());
            out.frame(Raw::Transfer(message));
        }
    }
}

impl Transfers {
    pub(super) fn buffered_bytes(&self) -> usize {
        self.interleaved_bytes + self.current.as_ref().map_or(0, Assembly::buffered_bytes)
    }

    fn take(&mut self, link: Link) -> Option<Assembly> {
        self.interleaved.remove(&link).inspect(|own| self.interleaved_bytes -= own.buffered_bytes())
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
        while let Some(mut unfinished) =
            self.interleaved.range(first..=last).next().map(|(&link, _)| link).and_then(|link| self.take(link))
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
        let link = (channel, transfer.handle);
        if let Some(mut earlier) = self.take(link) {
            if transfer.delivery_id.is_none() || transfer.delivery_id == earlier.transfer.delivery_id {
                let own = &mut earlier.transfer;
                (own.settled, own.more, own.aborted) =
                    (own.settled || transfer.settled, transfer.more, transfer.aborted);
                earlier.is_first_frame = false;
                return self.current = Some(earlier);
            }
            earlier.report(false, out);
        }
        self.resumed.take_if(|resumed| resumed.len() == MOST_RESUMED_LINKS);
        let may_be_orphan = self.resumed.as_mut().is_some_and(|resumed| resumed.insert(link));
        if transfer.delivery_id.is_none() && !may_be_orphan {
            out.malformed("it continues a message that has not begun");
        }
        let is_secret = self.token_links.contains(&link) || self.token_links.len() == MOST_TOKEN_LINKS;
        let sections = transfer.delivery_id.map(|_| Sections::new(is_secret));
        self.current = Some(Assembly { channel, transfer, sections, is_first_frame: true, may_be_orphan });
    }

    pub(super) fn payload(&mut self, data: &[u8], out: &mut Output<'_, Raw>) {
        let Some(Assembly { sections: slot @ Some(_), may_be_orphan, .. }) = &mut self.current else { return };
        // A later frame may repeat the delivery's id, so only its content tells it from a first one.
        slot.take_if(|sections| {
            !sections.feed(data, out.origin.kept_body_bytes) && *may_be_orphan && sections.is_blank()
        });
    }

    pub(super) fn lose(&mut self, len: usize) {
        self.current.iter_mut().flat_map(|current| &mut current.sections).for_each(|sections| sections.lose(len));
    }

    /// Whether the current frame is known to hold no token.
    pub(super) fn may_be_shown(&self) -> bool {
        self.current.iter().flat_map(|current| &current.sections).any(Sections::may_be_shown)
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

    /// Any frames may be missing. What still comes of these messages is passed over.
    pub(super) fn abandon(&mut self, out: &mut Output<'_, Raw>) {
        self.interleaved_bytes = 0;
        self.expect_orphans();
        let unfinished = std::mem::take(&mut self.interleaved).into_values().chain(self.current.take());
        for (place, mut own) in unfinished.enumerate() {
            own.report(false, out);
            if own.transfer.more && place < MOST_REMEMBERED {
                self.set_aside(own);
            }
        }
    }

    pub(super) fn expect_orphans(&mut self) {
        self.resumed = Some(BTreeSet::new());
    }
}
