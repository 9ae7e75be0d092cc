//! A client's subscriptions, and which of them a delivery is from. RabbitMQ gives a client a queue for each QoS.

use std::collections::BTreeMap;

use crate::model::rabbitmq::{TOPIC_EXCHANGE, key_of_topic};
use crate::model::{
    Action, Close, Command, Consume, Counts, Declaration, ErrorCode, Fields, Message, Moment, Name, Outlet, Peer,
    Value, topic_matches,
};
use crate::outcome::Recorder;
use crate::protocol::implied::{Implied, NEW_QUEUE};
use crate::protocol::mqtt::decoded::Request;
use crate::protocol::mqtt::wire::reasons;

/// With more filters, it is no longer known which of them match.
const MOST_FILTERS: usize = 256;
const MOST_REQUESTS: usize = 64;
const FILTER_BYTES: usize = 96;

const NO_LOCAL: u8 = 1 << 2;
const RETAIN_AS_PUBLISHED: u8 = 1 << 3;

struct Filter {
    /// This is empty for a filter that the client has given up.
    topic: Name,
    key: Name,
    qos: u8,
}

/// How long a session outlives its connection.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Expiry {
    Seconds(u32),
    /// In 3.1.1 this is a setting of the broker.
    #[default]
    Unknown,
}

/// The two queues that RabbitMQ has for a client, or will make.
pub(super) struct Queues {
    names: [Name; 2],
    /// The first subscription of this connection to each was granted then.
    granted: [Option<Moment>; 2],
    is_resumed: bool,
    expiry: Expiry,
}

#[derive(Default)]
pub(super) struct Subscriptions {
    filters: Vec<Filter>,
    /// The session has no other filters than these.
    is_whole: bool,
    /// These are the options of all filters so far, together.
    options: u8,
    requests: BTreeMap<u16, (Request, Moment)>,
    pub(super) queues: Option<Queues>,
    /// This is the latest topic, with the number of filters that match it for QoS 0, and for more.
    matched: Option<(Name, [usize; 2])>,
}

impl Queues {
    pub(super) fn new(client_id: &[u8], is_resumed: bool, expiry: Expiry) -> Queues {
        let names = [b"qos0", b"qos1"].map(|qos| [b"mqtt-subscription-", client_id, qos].concat()[..].into());
        Queues { names, granted: [None; 2], is_resumed, expiry }
    }

    /// Notes that what an earlier session had is gone.
    pub(super) fn delete(&self, asked: Moment, recorder: &mut Recorder<'_>) {
        for queue in &self.names {
            Implied { queue, asked }.delete(recorder);
        }
    }

    fn name(&self, qos: u8) -> &Name {
        &self.names[usize::from(qos > 0)]
    }

    fn declare(&mut self, qos: u8, asked: Moment, recorder: &mut Recorder<'_>) {
        let first = &mut self.granted[usize::from(qos > 0)];
        if first.is_some() {
            return;
        }
        *first = Some(recorder.moment());
        let mut arguments = Vec::new();
        if let Expiry::Seconds(seconds @ 1..) = self.expiry {
            Value::from(i64::from(seconds) * 1000).write_entry(b"x-expires", &mut arguments);
        }
        let exclusive = self.expiry == Expiry::Seconds(0);
        let declaration =
            Declaration { durable: true, exclusive, arguments: arguments[..].into(), ..Declaration::default() };
        let implied = Implied { queue: self.name(qos), asked };
        if self.is_resumed {
            implied.declare(declaration, Counts::default(), recorder);
        } else {
            implied.delete(recorder);
            implied.declare(declaration, NEW_QUEUE, recorder);
        }
    }
}

impl Subscriptions {
    pub(super) fn weight(&self) -> usize {
        let held = self.filters.iter().map(|filter| &filter.key);
        let asked = self.requests.values().flat_map(|(request, _)| &request.filters).map(|(topic, _)| topic);
        held.chain(asked).map(|name| FILTER_BYTES + 2 * name.len()).sum()
    }

    pub(super) fn shed(&mut self, recorder: &mut Recorder<'_>) {
        self.give_up(recorder);
        self.lose_track(recorder);
        self.filters = Vec::new();
    }

    /// Notes that the session is new, and so has no filters yet.
    pub(super) fn begin(&mut self) {
        self.is_whole = true;
    }

    pub(super) fn ask(&mut self, request: Request, recorder: &mut Recorder<'_>) {
        if self.requests.len() == MOST_REQUESTS || self.requests.contains_key(&request.id) {
            self.give_up(recorder);
        }
        self.options = request.filters.iter().fold(self.options, |all, (_, options)| all | options.unwrap_or(0));
        self.requests.insert(request.id, (request, recorder.moment()));
    }

    pub(super) fn answer(&mut self, id: u16, codes: &[u8], recorder: &mut Recorder<'_>) {
        self.matched = None;
        let Some((request, asked)) = self.requests.remove(&id) else {
            self.lose_track(recorder);
            return;
        };
        for (place, (topic, options)) in request.filters.into_iter().enumerate() {
            match (codes.get(place).copied().unwrap_or(0), options) {
                (code @ reasons::FIRST_FAILURE.., _) => refuse(topic, code, asked, recorder),
                (qos, Some(options)) => self.subscribe(topic, qos, options, asked, recorder),
                (_, None) => self.unsubscribe(topic, asked, recorder),
            }
        }
    }

    /// Filters may have come or gone unseen.
    fn lose_track(&mut self, recorder: &mut Recorder<'_>) {
        self.is_whole = false;
        let asked = recorder.moment();
        for queue in self.queues.iter().flat_map(|queues| &queues.names) {
            Implied { queue, asked }.bind(TOPIC_EXCHANGE, b"#", false, recorder);
        }
    }

    /// Writes the requests that have no answer.
    pub(super) fn give_up(&mut self, recorder: &mut Recorder<'_>) {
        if !self.requests.is_empty() {
            self.lose_track(recorder);
        }
        for (request, asked) in std::mem::take(&mut self.requests).into_values() {
            for (topic, options) in request.filters {
                let tag = Some(topic.clone());
                let action = match options {
                    Some(_) => Action::Consume(Consume { tag, ..Consume::default() }),
                    None => Action::Cancel { tag, close: Close::by(Peer::Client) },
                };
                let mut command = Command::new(action, Some(0), asked, Fields::default().with("topic", topic));
                command.mark_unanswered();
                recorder.report(command);
            }
        }
    }

    fn remove(&mut self, topic: &Name, asked: Moment, recorder: &mut Recorder<'_>) -> Option<Filter> {
        let filter = self.filters.remove(self.filters.iter().position(|own| own.topic == *topic)?);
        if let Some(queues) = &self.queues {
            Implied { queue: queues.name(filter.qos), asked }.unbind(TOPIC_EXCHANGE, &filter.key, recorder);
        }
        Some(filter)
    }

    fn subscribe(&mut self, topic: Name, qos: u8, options: u8, asked: Moment, recorder: &mut Recorder<'_>) {
        self.remove(&topic, asked, recorder);
        let key = Name::from(&*key_of_topic(&topic));
        let has_room = self.filters.len() < MOST_FILTERS;
        if let Some(queues) = &mut self.queues {
            queues.declare(qos, asked, recorder);
            let is_followed = has_room && options & NO_LOCAL == 0;
            Implied { queue: queues.name(qos), asked }.bind(TOPIC_EXCHANGE, &key, is_followed, recorder);
        }
        let consume = Consume { tag: Some(topic.clone()), auto_ack: qos == 0, prefetch: None };
        let fields = Fields::default().with("topic", topic.clone()).with("qos", u64::from(qos));
        let mut command = Command::new(Action::Consume(consume), Some(0), asked, fields);
        command.set_queue(self.queues.as_ref().map(|queues| queues.name(qos).clone()));
        recorder.report(command);
        self.is_whole &= has_room;
        if has_room {
            self.filters.push(Filter { topic, key, qos });
        }
    }

    fn unsubscribe(&mut self, topic: Name, asked: Moment, recorder: &mut Recorder<'_>) {
        let filter = self.remove(&topic, asked, recorder);
        if filter.is_none() && !self.is_whole {
            self.lose_track(recorder);
        }
        // Its queue may still hold messages that no filter explains.
        if let Some(Filter { key, qos, .. }) = filter.as_ref().filter(|_| self.filters.len() < MOST_FILTERS) {
            self.filters.retain(|own| !own.topic.is_empty() || own.key != *key || own.qos != *qos);
            self.filters.push(Filter { topic: Name::default(), key: key.clone(), qos: *qos });
        }
        let action = Action::Cancel { tag: Some(topic.clone()), close: Close::by(Peer::Client) };
        let mut command = Command::new(action, Some(0), asked, Fields::default().with("topic", topic));
        command.set_queue(self.queues.as_ref().zip(filter).map(|(queues, filter)| queues.name(filter.qos).clone()));
        recorder.report(command);
    }

    /// Counts the filters that match a delivery, for QoS 0 and for more, if all are known.
    fn matches(&mut self, message: &Message) -> Option<[usize; 2]> {
        if !self.is_whole || !self.requests.is_empty() {
            return None;
        }
        if let [only] = &self.filters[..] {
            return Some([usize::from(only.qos == 0), usize::from(only.qos > 0)]);
        }
        let topic = message.extras().text(b"topic")?;
        if self.matched.as_ref().is_none_or(|(last, _)| **last != *topic) {
            let key = key_of_topic(topic);
            let mut counts = [0; 2];
            for filter in self.filters.iter().filter(|filter| topic_matches(&filter.key, &key)) {
                counts[usize::from(filter.qos > 0)] += 1;
            }
            self.matched = Some((topic.into(), counts));
        }
        self.matched.as_ref().map(|(_, counts)| *counts)
    }

    /// Says in a delivery where it is from. A message has the lower of its own QoS and its subscription's.
    pub(super) fn label(&mut self, message: &mut Message, qos: u8, is_rabbitmq: bool) {
        if message.marks.is_retained {
            let may_be_live = !self.is_whole || self.options & RETAIN_AS_PUBLISHED != 0;
            let is_stored = message.marks.lacks_properties || !may_be_live;
            message.marks.outlet = if is_stored { Outlet::Retained } else { Outlet::Subscriptions };
            return;
        }
        let counts = if is_rabbitmq && qos > 0 { Some([0, 1]) } else { self.matches(message) };
        let level = match counts {
            Some([(1..), 0]) => Some(0),
            Some([0, (1..)]) => Some(1),
            _ => None,
        };
        message.marks.outlet = match (&self.queues, level, counts) {
            (Some(queues), Some(level), _) if self.options & NO_LOCAL == 0 => {
                message.queue = Some(queues.name(level).clone());
                message.asked =
                    queues.granted[usize::from(level)].filter(|_| !queues.is_resumed).unwrap_or(Moment::EARLIEST);
                Outlet::OwnQueue
            }
            (_, Some(_), _) if is_rabbitmq => Outlet::Subscription,
            (_, _, Some([1, 0] | [0, 1])) => Outlet::Subscription,
            _ => Outlet::Subscriptions,
        };
    }
}

fn refuse(topic: Name, code: u8, asked: Moment, recorder: &mut Recorder<'_>) {
    let words = reasons::words(code);
    let error = if code == reasons::NOT_AUTHORIZED { ErrorCode::AccessRefused } else { ErrorCode::Other(code.into()) };
    let close = Close { error: Some(error), reason: Some(words.into()), ..Close::by(Peer::Broker) };
    let fields = Fields::default().with("topic", topic).with("reply_code", u64::from(code)).with("reply_text", words);
    recorder.report(Command { trouble: true, ..Command::new(Action::Refusal(close), Some(0), asked, fields) });
}
