//! Goes through a replay without sending it, to say what it would do.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::ControlFlow;

use twox_hash::XxHash3_128;

use super::form::{MARK, Obstacle, Remark};
use super::sends::{Send, Sends};
use crate::export::words::{counted, route, size};
use crate::model::{Message, Name};

const MOST_ROUTES: usize = 1024;
const LISTED_ROUTES: usize = 10;

#[derive(Default)]
pub(crate) struct Survey {
    pub(crate) sends: u64,
    bytes: u64,
    /// Two replays with this hash send the same messages to the same routes, in the same order.
    pub(crate) hash: u128,
    /// The messages are from these vhosts, as far as those are known and few.
    pub(crate) vhosts: BTreeSet<Name>,
    routes: BTreeMap<(Name, Name), u64>,
    remarks: BTreeMap<Remark, u64>,
    obstacles: BTreeMap<Obstacle, u64>,
    marks: bool,
}

impl Survey {
    /// `show` sees each message that would be sent.
    pub(crate) fn of(sends: &mut Sends<'_>, mut show: impl FnMut(&Send<'_>)) -> io::Result<Survey> {
        let mut survey = Survey { marks: sends.options.marks, ..Survey::default() };
        sends.each_or_obstacle(|send| {
            match send {
                Ok(send) => {
                    survey.add(send);
                    show(send);
                }
                Err(obstacle) => *survey.obstacles.entry(obstacle).or_default() += 1,
            }
            ControlFlow::Continue(())
        })?;
        Ok(survey)
    }

    fn add(&mut self, Send { record, message, prepared, .. }: &Send<'_>) {
        self.sends += 1;
        self.bytes += message.kept_body().len() as u64;
        let fingerprint = message.identity.map_or(0, |identity| identity.fingerprint.key());
        let route = Message::route_of(&prepared.exchange, &prepared.routing_key);
        let own = [fingerprint, route, record.stamp.time.0 as u64].map(u64::to_le_bytes);
        self.hash = XxHash3_128::oneshot(&[&self.hash.to_le_bytes(), own.as_flattened()].concat());
        if self.vhosts.len() < LISTED_ROUTES {
            self.vhosts.extend(record.client.vhost.clone());
        }
        let route = (prepared.exchange.clone(), prepared.routing_key.clone());
        if self.routes.len() < MOST_ROUTES || self.routes.contains_key(&route) {
            *self.routes.entry(route).or_default() += 1;
        }
        for &remark in &prepared.remarks {
            *self.remarks.entry(remark).or_default() += 1;
        }
    }

    /// Counts the messages that are picked and cannot be sent.
    pub(crate) fn unsendable(&self) -> u64 {
        self.obstacles.values().sum()
    }

    pub(crate) fn obstacles(&self) -> impl Iterator<Item = String> {
        self.obstacles.iter().map(|(obstacle, &count)| format!("{} {}", counted(count, "message"), obstacle.words()))
    }

    /// `destination` names the broker.
    pub(crate) fn sentences(&self, destination: &str) -> Vec<String> {
        let mut lines = vec![format!("{}, {}, for {destination}:", counted(self.sends, "message"), size(self.bytes))];
        let mut routes: Vec<_> = self.routes.iter().collect();
        routes.sort_by_key(|&(_, &count)| std::cmp::Reverse(count));
        routes.truncate(LISTED_ROUTES);
        for ((exchange, key), count) in &routes {
            lines.push(format!("  {count} to {}", route(Some(exchange), Some(key))));
        }
        let others = self.sends - routes.iter().map(|&(_, count)| count).sum::<u64>();
        lines.extend((others > 0).then(|| format!("  {others} by other routes")));
        lines.extend(self.remarks.iter().map(|(remark, count)| format!("  {count} {}", remark.words())));
        lines.extend(self.marks.then(|| format!("  Each gets the header {MARK}, unless you give --no-mark.")));
        lines
    }
}
