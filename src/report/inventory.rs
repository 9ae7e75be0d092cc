//! What a capture holds, for when the filters match none of it.

use std::cmp::Reverse;
use std::fmt::Write;

use super::rows::Rows;
use crate::export::words::folded;
use crate::model::rabbitmq::exchange_label;
use crate::model::{Message, Record, Timestamp, printable};

const LABELS: [&str; 7] = ["exchanges", "routing keys", "queues", "users", "vhosts", "clients", "outcomes"];
const COUNTED: usize = 1024;
const SHOWN: usize = 8;

pub(super) struct Inventory {
    names: [Rows<(String, u64)>; LABELS.len()],
    period: Option<[Timestamp; 2]>,
}

impl Inventory {
    pub(super) fn new() -> Inventory {
        Inventory { names: std::array::from_fn(|_| Rows::new(COUNTED)), period: None }
    }

    pub(super) fn add(&mut self, Record { client, stamp, .. }: &Record, message: &Message) {
        let [first, last] = self.period.unwrap_or([stamp.time; 2]);
        self.period = Some([first.min(stamp.time), last.max(stamp.time)]);
        let [exchanges, keys, queues, users, vhosts, clients, outcomes] = &mut self.names;
        let names = [
            (exchanges, message.exchange().map(exchange_label)),
            (keys, folded(message.routing_key())),
            (users, client.user.as_deref()),
            (vhosts, client.vhost.as_deref()),
            (outcomes, Some(message.outcome.name().as_bytes())),
        ];
        let queue = message.kind.is_delivery().then_some((queues, folded(message.queue.as_deref())));
        for (rows, name) in names.into_iter().chain(queue) {
            let new = || (name.map_or("? (not shown by the capture)".into(), printable).into_owned(), 0);
            let (_, (_, count)) = rows.entry(name, new);
            *count += 1;
        }
        let ip = client.address.ip();
        let (_, (_, count)) = clients.entry(ip, || (ip.to_string(), 0));
        *count += 1;
    }

    pub(super) fn text(self) -> String {
        let Some([first, last]) = self.period else { return String::new() };
        let mut text =
            format!("Nothing matched. The messages from {:.0} to {:.0} have:\n", first.civil(), last.civil());
        for (label, Rows { mut all, .. }) in LABELS.into_iter().zip(self.names).filter(|(_, rows)| !rows.all.is_empty())
        {
            all.sort_by_key(|&(_, count)| Reverse(count));
            let listed: Vec<String> = all.iter().take(SHOWN).map(|(name, count)| format!("{name} ({count})")).collect();
            let more = if all.len() > SHOWN { ", ..." } else { "" };
            let _ = writeln!(text, "  {label:<13} {}{more}", listed.join(", "));
        }
        text
    }
}
