//! Chooses the messages that the page lists.
//!
//! Messages of the same clients, queues and outcomes make a group, and groups share the room evenly. So a rare group is
//! kept whole. A common one keeps the messages whose ids have the lowest hashes, which are spread over the whole capture.

use crate::model::{HashMap, Id};
use crate::report::rows::hash;
use crate::report::views::journeys::Cast;

const MOST_GROUPS: usize = 4096;
/// Findings are known only at the end, so more is held until then than the page has room for.
const HELD_BYTES: usize = 16 << 20;
/// A group with trouble gets this many times the room of another, and one that a finding is about as many times again.
const FAVOUR: usize = 32;

#[derive(Default)]
pub(super) struct Sample {
    groups: HashMap<Cast, Group>,
    bytes: usize,
    pub(super) left_out: u64,
}

#[derive(Default)]
struct Group {
    /// Each message has its hash and its JSON.
    kept: Vec<(u64, String)>,
    /// Messages from this hash on are left out.
    bar: Option<u64>,
}

impl Sample {
    pub(super) fn add(&mut self, id: Id, mut cast: Cast, json: impl FnOnce() -> String) {
        if self.groups.len() >= MOST_GROUPS && !self.groups.contains_key(&cast) {
            cast = Cast { has_trouble: cast.has_trouble, ..Cast::default() };
        }
        let group = self.groups.entry(cast).or_default();
        let rank = hash(id);
        if group.bar.is_some_and(|bar| rank >= bar) {
            self.left_out += 1;
            return;
        }
        let json = json();
        self.bytes += json.len() + 1;
        group.kept.push((rank, json));
        if self.bytes > HELD_BYTES {
            self.thin(HELD_BYTES * 3 / 4, |_| false);
        }
    }

    fn thin(&mut self, room: usize, is_accused: impl Fn(&Cast) -> bool) {
        // A message's claim is what its group would take with it. The lowest claims are met.
        let mut claims = Vec::new();
        let mut groups: Vec<_> = self.groups.iter_mut().collect();
        for (place, (cast, group)) in groups.iter_mut().enumerate() {
            group.kept.sort_unstable();
            let cost = [cast.has_trouble, is_accused(cast)].map(|is_favoured| if is_favoured { 1 } else { FAVOUR });
            let mut taken = 0;
            for (rank, json) in &group.kept {
                taken += json.len() + 1;
                claims.push((taken as u64 * (cost[0] * cost[1]) as u64, *rank, json.len() + 1, place));
            }
        }
        claims.sort_unstable();
        while self.bytes > room
            && let Some((_, rank, bytes, place)) = claims.pop()
        {
            let group = &mut groups[place].1;
            group.kept.pop();
            group.bar = Some(rank);
            self.bytes -= bytes;
            self.left_out += 1;
        }
    }

    /// Gives the items of a JSON array, in at most so many bytes.
    pub(super) fn finish(&mut self, room: usize, is_accused: impl Fn(&Cast) -> bool) -> String {
        self.thin(room, is_accused);
        let mut kept: Vec<_> = self.groups.drain().flat_map(|(_, group)| group.kept).collect();
        kept.sort_unstable();
        kept.into_iter().map(|(_, json)| json).collect::<Vec<_>>().join(",")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_group_is_kept_whole_and_a_common_one_over_its_whole_span() {
        let mut sample = Sample::default();
        for id in 100_000..200_000 {
            let cast = Cast { has_trouble: id >= 199_950, ..Cast::default() };
            sample.add(id, cast, || format!("{id:200}"));
        }
        let text = sample.finish(201_000, |_| false);
        let ids: Vec<Id> = text.split(',').map(|id| id.trim().parse().unwrap()).collect();
        assert_eq!((ids.len(), sample.left_out), (1000, 99_000));
        assert_eq!(ids.iter().filter(|&&id| id >= 199_950).count(), 50);
        for tenth in 10..20 {
            assert!(ids.iter().filter(|&&id| id / 10_000 == tenth).count() > 50, "tenth {tenth}");
        }
    }
}
