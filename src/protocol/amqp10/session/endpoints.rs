//! Each peer numbers its own channels, handles and deliveries. So a session has two endpoints, one for what each sends.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::links::Link;
use crate::model::{HashMap, Name, Outcome, Peer};
use crate::outcome::{Ending, Ledger, Receipt, Recorder};
use crate::protocol::session::ConnectionState;

/// A session remembers this many links. Any more are leftovers whose detach was not captured.
const MOST_LINKS: usize = 1 << 16;
/// So many sessions are tried for a disposition whose own session is unknown.
const TRIED_SESSIONS: usize = 64;

pub(super) struct OpenDelivery {
    pub(super) receipt: Receipt,
    pub(super) handle: u32,
}

/// One peer's end of a session.
#[derive(Default)]
pub(super) struct Endpoint {
    /// The other peer uses this channel for the session.
    pub(super) partner: Option<u16>,
    /// The `begin` that names the partner was not captured.
    pub(super) is_partner_inferred: bool,
    pub(super) links: HashMap<u32, Link>,
    handles: HashMap<(Name, bool), u32>,
    /// The open deliveries are kept by their id, which is widened so that it does not wrap.
    pub(super) unsettled: Ledger<OpenDelivery>,
    last_id: Option<u64>,
    /// Deliveries up to this one may have been settled in a gap.
    pub(super) doubted: u64,
    pub(super) has_gap: bool,
    /// An end has been sent or received.
    pub(super) is_ending: bool,
}

/// All session endpoints of a connection, by peer and channel.
#[derive(Default)]
pub(super) struct Endpoints(pub(super) [BTreeMap<u16, Endpoint>; 2]);

impl Endpoint {
    pub(super) fn weight(&self) -> usize {
        // The tables are half empty, and a link has names.
        2 * size_of::<Endpoint>() + self.links.len() * 3 * size_of::<Link>()
    }

    /// Extends a 32-bit delivery id to the 64-bit one that is nearest to the last.
    pub(super) fn widen(&self, id: u32) -> u64 {
        self.last_id.map_or(1 << 40 | u64::from(id), |last| {
            last.saturating_add_signed((id.wrapping_sub(last as u32) as i32).into())
        })
    }

    pub(super) fn number(&mut self, id: u32) -> u64 {
        let id = self.widen(id);
        self.last_id = Some(id);
        id
    }

    pub(super) fn attach(&mut self, handle: u32, link: Link) {
        if self.links.len() == MOST_LINKS {
            self.links = HashMap::default();
            self.handles = HashMap::default();
        }
        self.detach(handle);
        self.handles.insert((link.name.clone(), link.client_sends), handle);
        self.links.insert(handle, link);
    }

    pub(super) fn detach(&mut self, handle: u32) -> Option<Link> {
        let link = self.links.remove(&handle)?;
        self.handles.remove(&(link.name.clone(), link.client_sends));
        Some(link)
    }

    /// Returns this peer's end of the other peer's link, with its handle.
    pub(super) fn counterpart(&mut self, link: &Link) -> Option<(u32, &mut Link)> {
        let handle = *self.handles.get(&(link.name.clone(), link.client_sends))?;
        Some((handle, self.links.get_mut(&handle)?))
    }

    /// Forgets the links that are closing, as a gap may hide that a handle was given up and used again.
    pub(super) fn lose_frames(&mut self) {
        self.has_gap = true;
        let closing: Vec<u32> =
            self.links.iter().filter(|(_, link)| link.is_closing || self.is_ending).map(|(&own, _)| own).collect();
        for handle in closing {
            self.detach(handle);
        }
    }

    pub(super) fn lose_answers(&mut self) {
        self.doubted = self.last_id.unwrap_or(0);
    }

    /// Ends the deliveries of one link or of all, which nothing will settle. Returns how many are known to have had no
    /// answer.
    pub(super) fn abandon(
        &mut self,
        sender: Peer,
        link: Option<(u32, RangeInclusive<u64>)>,
        state: &ConnectionState,
        recorder: &mut Recorder<'_>,
    ) -> u64 {
        let (handle, ids) = link.map_or((None, 0..=u64::MAX), |(handle, ids)| (Some(handle), ids));
        let open = self.unsettled.onward(*ids.start()).take_while(|(id, _)| ids.contains(id));
        let own: Vec<u64> =
            open.filter(|(_, open)| handle.is_none_or(|own| own == open.handle)).map(|(id, _)| id).collect();
        let silence = if sender == Peer::Client { Outcome::Sent } else { Outcome::Unacked };
        let mut count = 0;
        for (id, open) in own.into_iter().filter_map(|id| Some((id, self.unsettled.take(id)?))) {
            let is_sure = id > self.doubted && state.unheard.is_none();
            count += u64::from(is_sure);
            recorder.settle(open.receipt, Ending::unanswered(if is_sure { silence } else { Outcome::Unknown }));
        }
        count
    }
}

impl Endpoints {
    pub(super) fn get(&mut self, peer: Peer, channel: u16) -> &mut Endpoint {
        self.0[peer as usize].entry(channel).or_default()
    }

    pub(super) fn partner(&mut self, peer: Peer, channel: u16) -> Option<&mut Endpoint> {
        let partner = self.0[peer as usize].get(&channel)?.partner?;
        self.0[peer.other() as usize].get_mut(&partner).filter(|other| other.partner == Some(channel))
    }

    /// Returns the channel by which records name a session: the client's, where that is known.
    pub(super) fn shown_channel(&mut self, peer: Peer, channel: u16) -> u16 {
        self.get(peer, channel).partner.filter(|_| peer == Peer::Broker).unwrap_or(channel)
    }

    pub(super) fn join(&mut self, peer: Peer, channel: u16, partner: u16, is_inferred: bool) {
        for (peer, own, other) in [(peer, channel, partner), (peer.other(), partner, channel)] {
            let endpoint = self.get(peer, own);
            endpoint.partner = Some(other);
            endpoint.is_partner_inferred = is_inferred;
        }
    }

    /// Finds the session of a disposition that settles `id`: brokers mostly answer on the same channel number.
    pub(super) fn infer_partner(&mut self, peer: Peer, channel: u16, id: u32) {
        let others = &self.0[peer.other() as usize];
        let is_free = |endpoint: &Endpoint| endpoint.partner.is_none();
        let holds = |endpoint: &Endpoint| {
            endpoint.unsettled.onward(endpoint.widen(id)).next().is_some_and(|(open, _)| open == endpoint.widen(id))
        };
        let mut holders = others
            .iter()
            .take(TRIED_SESSIONS)
            .filter(|(_, endpoint)| is_free(endpoint) && holds(endpoint))
            .map(|(&own, _)| own);
        let only_holder = holders.next().filter(|_| holders.next().is_none());
        if let Some(partner) = others.get(&channel).is_some_and(is_free).then_some(channel).or(only_holder) {
            self.join(peer, channel, partner, true);
        }
    }
}
