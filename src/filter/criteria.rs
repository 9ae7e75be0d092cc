//! The filters of the command line.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::{
    Category, Command, Event, Globs, Kind, Message, Name, Names, Nanos, Outcome, Record, Timestamp, Value,
    topic_matches,
};

/// A moment as people type it. A time of day is on the day of the record.
#[derive(Clone, Copy, Debug)]
pub(crate) enum When {
    At(Timestamp),
    /// This and the next are in the zone in which times are shown.
    Local(jiff::civil::DateTime),
    TimeOfDay(jiff::civil::Time),
}

impl When {
    pub(crate) fn is_after(self, other: When) -> bool {
        match (self, other) {
            (When::At(own), When::At(other)) => own > other,
            (When::Local(own), When::Local(other)) => own > other,
            (When::TimeOfDay(own), When::TimeOfDay(other)) => own > other,
            _ => false,
        }
    }

    fn compare(self, time: Timestamp) -> std::cmp::Ordering {
        match self {
            When::At(own) => own.cmp(&time),
            When::Local(own) => own.cmp(&time.local()),
            When::TimeOfDay(own) => own.cmp(&time.local().time()),
        }
    }

    /// Gives the time that is meant on the day of another.
    fn near(self, other: Timestamp) -> Timestamp {
        match self {
            When::At(own) => own,
            When::Local(own) => Timestamp(other.0.saturating_add(
                other.local().duration_until(own).as_nanos().clamp(i64::MIN.into(), i64::MAX.into()) as Nanos,
            )),
            When::TimeOfDay(own) => {
                Timestamp(other.0.saturating_add(other.local().time().duration_until(own).as_nanos() as Nanos))
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    pub(crate) categories: Vec<Category>,
    pub(crate) exchanges: Globs,
    pub(crate) queues: Globs,
    pub(crate) routing_keys: Globs,
    pub(crate) users: Globs,
    pub(crate) vhosts: Globs,
    pub(crate) clients: Vec<IpNet>,
    pub(crate) outcomes: Vec<Outcome>,
    /// Without a value, the header only has to be there.
    pub(crate) headers: Vec<(Name, Globs)>,
    /// These topic patterns match the routing key that Firehose would give a message.
    pub(crate) patterns: Vec<String>,
    pub(crate) since: Option<When>,
    pub(crate) until: Option<When>,
    pub(crate) searches: bool,
}

/// What a finding is about.
pub(crate) struct Subject<'a> {
    pub(crate) user: Option<&'a [u8]>,
    pub(crate) ip: IpAddr,
    pub(crate) vhost: Option<&'a [u8]>,
    pub(crate) queue: Option<&'a [u8]>,
    pub(crate) exchange: Option<&'a [u8]>,
    pub(crate) routing_key: Option<&'a [u8]>,
    pub(crate) period: [Timestamp; 2],
}

fn header_text(value: Value<'_>) -> Option<Vec<u8>> {
    Some(match value {
        Value::Text(bytes) | Value::Bytes(bytes) => bytes.into(),
        Value::Bool(flag) => flag.to_string().into(),
        Value::Integer { value, .. } => value.to_string().into(),
        Value::Timestamp(seconds) => seconds.to_string().into(),
        Value::Float(value) => value.to_string().into(),
        Value::Double(value) => value.to_string().into(),
        _ => return None,
    })
}

impl Filter {
    pub(crate) fn picks_messages(&self) -> bool {
        self.searches || !self.outcomes.is_empty() || !self.headers.is_empty() || !self.patterns.is_empty()
    }

    pub(crate) fn picks_names(&self) -> bool {
        self.exchanges.is_set() || self.queues.is_set() || self.routing_keys.is_set()
    }

    /// Says whether the filter can leave out a message.
    pub(crate) fn is_narrow(&self) -> bool {
        let picks_clients = self.users.is_set() || self.vhosts.is_set() || !self.clients.is_empty();
        self.picks_messages() || self.picks_names() || picks_clients || self.since.is_some() || self.until.is_some()
    }

    /// Says whether it asks for no more than queues and vhosts, which an idle queue has too.
    pub(crate) fn picks_only_queues(&self) -> bool {
        !Filter { queues: Globs::default(), vhosts: Globs::default(), ..self.clone() }.is_narrow()
    }

    /// Gives how much of a period lies between `since` and `until`.
    pub(crate) fn covered(&self, span: Nanos, end: Timestamp) -> Nanos {
        let start = Timestamp(end.0.saturating_sub(span));
        let first = self.since.map_or(start, |since| since.near(start).max(start));
        let last = self.until.map_or(end, |until| until.near(end).min(end));
        last.0.saturating_sub(first.0)
    }

    /// Checks the record's category, which is all that a filter asks unless it is narrow.
    pub(super) fn admits_category(&self, record: &Record) -> bool {
        self.categories.contains(&record.category())
    }

    /// Decides on any record but an outcome, which goes where its message went.
    pub(super) fn select(&self, record: &mut Record) {
        debug_assert!(!matches!(record.event, Event::Outcome(_)));
        record.selected = match &record.event {
            _ if !self.admits_category(record) || !self.admits_client(record) => false,
            Event::Message(message) => self.admits_message(message),
            Event::Command(command) => !self.picks_messages() && self.admits_command(command),
            Event::Frame(_) | Event::Outcome(_) => !self.picks_messages() && !self.picks_names(),
        };
        if let Event::Message(message) = &record.event
            && record.selected
            && !self.outcomes.is_empty()
        {
            record.selection_awaits_outcome = message.left_early;
            // A stream of records cannot wait. A pending one may yet end as wanted, and leaving it out would hide that.
            record.selected = self.outcomes.contains(&message.outcome) || message.outcome == Outcome::Pending;
        }
    }

    fn admits_client(&self, Record { client, stamp, .. }: &Record) -> bool {
        self.admits_party(client.user.as_deref(), client.vhost.as_deref(), client.address.ip(), [stamp.time; 2])
    }

    fn admits_party(
        &self,
        user: Option<&[u8]>,
        vhost: Option<&[u8]>,
        ip: IpAddr,
        [first, last]: [Timestamp; 2],
    ) -> bool {
        self.users.admits(user)
            && self.vhosts.admits(vhost)
            && (self.clients.is_empty() || self.clients.iter().any(|net| net.contains(&ip)))
            && self.since.is_none_or(|since| since.compare(last).is_le())
            && self.until.is_none_or(|until| until.compare(first).is_ge())
    }

    /// Decides on a finding. Filters on the contents of messages do not apply.
    pub(crate) fn admits_subject(&self, subject: &Subject<'_>) -> bool {
        self.admits_party(subject.user, subject.vhost, subject.ip, subject.period)
            && self.queues.admits(subject.queue)
            && self.exchanges.admits_exchange(subject.exchange)
            && self.routing_keys.admits(subject.routing_key)
    }

    fn admits_message(&self, message: &Message) -> bool {
        let has_header = |(name, value): &(Name, Globs)| {
            message.properties().headers().get(name).is_some_and(|own| value.admits(header_text(own).as_deref()))
        };
        let fits_pattern = |key: Vec<u8>| self.patterns.iter().any(|pattern| topic_matches(pattern.as_bytes(), &key));

        (message.found || !self.searches)
            && self.exchanges.admits_exchange(message.exchange())
            && self.routing_keys.admits(message.key_or_address())
            && self.queues.admits(message.queue.as_deref().filter(|_| message.kind != Kind::Publish))
            && (self.headers.is_empty() || self.headers.iter().any(has_header))
            && (self.patterns.is_empty() || message.trace_key().is_some_and(fits_pattern))
    }

    fn admits_command(&self, command: &Command) -> bool {
        let Names { queue, exchange, routing_key, source, destination } = &command.names;
        [exchange, source, destination].into_iter().any(|name| self.exchanges.admits_exchange(name.as_deref()))
            && self.queues.admits(queue.as_deref())
            && self.routing_keys.admits(routing_key.as_deref())
    }
}
