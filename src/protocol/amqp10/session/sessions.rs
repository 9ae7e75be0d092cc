//! Each peer numbers its own channels, handles and deliveries. So a session is two halves, one for what each sends.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::links::Link;
use crate::model::{HashMap, Name, Outcome, Peer};
use crate::outcome::{Ending, Ledger, Receipt, Recorder};
use crate::protocol::session::Transport;

/// Per session. More than this are leftovers whose detach was not captured.
const MOST_LINKS: usize = 1 << 16;
/// How many sessions are tried for a disposition whose own is unknown.
const TRIED_SESSIONS: usize = 64;

pub(super) struct OpenDelivery {
    pub(super) receipt: Receipt,
    pub(super) handle: u32,
}

#[derive(Default)]
pub(super) struct Half {
    /// The other peer's channel.
    pub(super) partner: Option<u16>,
    /// The begin that names it was not captured.
    pub(super) is_partner_inferred: bool,
    pub(super) links: HashMap<u32, Link>,
    handles: HashMap<(Name, bool), u32>,
    /// By delivery id, widened so that it does not wrap.
    pub(super) unsettled: Ledger<OpenDelivery>,
    last_id: Option<u64>,
    /// Deliveries up to this one may have been settled in a gap.
    pub(super) doubted: u64,
    pub(super) has_gap: bool,
    /// An end has been sent or received.
    pub(super) is_ending: bool,
}

/// By peer and channel.
#[derive(Default)]
pub(super) struct Halves(pub(super) [BTreeMap<u16, Half>; 2]);

impl Half {
    pub(super) fn widen(&self, id: u32) -> u64 {
        self.last_id.map_or(1 << 40 | u64::from(id), |last| {
            last.saturating_add_signed((id.wrapping_sub(last as u32) as i32).into())
        })
    }

    pub(super) fn number(&mut self, id: u32) -> u64 {
        *self.last_id.insert(self.widen(id))
    }

    pub(super) fn attach(&mut self, handle: u32, link: Link) {
        if self.links.len() == MOST_LINKS {
            (self.links, self.handles) = Default::default();
        }
        self.detach(handle);
        self.handles.insert((link.name.clone(), link.client_sends), handle);
        self.links.insert(handle, link);
    }

    pub(super) fn detach(&mut self, handle: u32) -> Option<Link> {
        self.links.remove(&handle).inspect(|link| _ = self.handles.remove(&(link.name.clone(), link.client_sends)))
    }

    /// This half's end of the other's link, with its handle.
    pub(super) fn counterpart(&mut self, link: &Link) -> Option<(u32, &mut Link)> {
        let handle = *self.handles.get(&(link.name.clone(), link.client_sends))?;
        Some((handle, self.links.get_mut(&handle)?))
    }

    /// The gap may hide that a handle was given up and used again.
    pub(super) fn lose_frames(&mut self) {
        self.has_gap = true;
        let closing: Vec<u32> =
            self.links.iter().filter(|(_, link)| link.is_closing || self.is_ending).map(|(&own, _)| own).collect();
        closing.into_iter().for_each(|handle| _ = self.detach(handle));
    }

    pub(super) fn lose_answers(&mut self) {
        self.doubted = self.last_id.unwrap_or(0);
    }

    /// Nothing will settle these, on one link or on all. Counts those that are known to have had no answer.
    pub(super) fn abandon(
        &mut self,
        sender: Peer,
        link: Option<(u32, RangeInclusive<u64>)>,
        transport: &Transport,
        recorder: &mut Recorder<'_>,
    ) -> u64 {
        let (handle, ids) = link.map_or((None, 0..=u64::MAX), |(handle, ids)| (Some(handle), ids));
        let open = self.unsettled.onward(*ids.start()).take_while(|(id, _)| ids.contains(id));
        let own: Vec<u64> =
            open.filter(|(_, open)| handle.is_none_or(|own| own == open.handle)).map(|(id, _)| id).collect();
        let (silence, mut count) = (if sender == Peer::Client { Outcome::Sent } else { Outcome::Unacked }, 0);
        for (id, open) in own.into_iter().filter_map(|id| Some((id, self.unsettled.take(id)?))) {
            let is_sure = id > self.doubted && transport.unheard.is_none();
            count += u64::from(is_sure);
            recorder.settle(open.receipt, Ending::unanswered(if is_sure { silence } else { Outcome::Unknown }));
        }
        count
    }
}

impl Halves {
    pub(super) fn get(&mut self, peer: Peer, channel: u16) -> &mut Half {
        self.0[peer as usize].entry(channel).or_default()
    }

    pub(super) fn partner(&mut self, peer: Peer, channel: u16) -> Option<&mut Half> {
        let partner = self.0[peer as usize].get(&channel)?.partner?;
        self.0[peer.other() as usize].get_mut(&partner).filter(|other| other.partner == Some(channel))
    }

    /// Records name a session by the client's channel, where that is known.
    pub(super) fn shown_channel(&mut self, peer: Peer, channel: u16) -> u16 {
        self.get(peer, channel).partner.filter(|_| peer == Peer::Broker).unwrap_or(channel)
    }

    pub(super) fn join(&mut self, peer: Peer, channel: u16, partner: u16, is_inferred: bool) {
        for (peer, own, other) in [(peer, channel, partner), (peer.other(), partner, channel)] {
            let half = self.get(peer, own);
            (half.partner, half.is_partner_inferred) = (Some(other), is_inferred);
        }
    }

    /// Finds the session of a disposition that settles `id`: brokers mostly answer on the same channel number.
    pub(super) fn infer_partner(&mut self, peer: Peer, channel: u16, id: u32) {
        let others = &self.0[peer.other() as usize];
        let is_free = |half: &Half| half.partner.is_none();
        let holds =
            |half: &Half| half.unsettled.onward(half.widen(id)).next().is_some_and(|(open, _)| open == half.widen(id));
        let mut holders =
            others.iter().take(TRIED_SESSIONS).filter(|(_, half)| is_free(half) && holds(half)).map(|(&own, _)| own);
        let only_holder = holders.next().filter(|_| holders.next().is_none());
        if let Some(partner) = others.get(&channel).is_some_and(is_free).then_some(channel).or(only_holder) {
            self.join(peer, channel, partner, true);
        }
    }
}
