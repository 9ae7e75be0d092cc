//! Publishes to RabbitMQ with confirms: spans in lists to a queue, records one by one to an exchange.

use std::collections::BTreeMap;
use std::time::Duration;

use super::flags::{Options, SinkFlags};
use super::network::{Blockage, JsonLine, Refusal, SinkClient};
use crate::cli::broker::{Answer, Login, Publisher, Settings};
use crate::export::Format;
use crate::model::rabbitmq::exchange_label;
use crate::model::{OWN_NAME, Property, Value, Warn, printable};
use crate::protocol::client::{LONGEST_NAME, Outgoing, encode_properties, long, short};

/// A broker that has not blocked the connection may be silent for this long. Then the next broker is tried.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(15);
/// A nacked message is published at most this often, as each round gives another copy to the queues that do take it.
const MOST_NACKED_ROUNDS: u32 = 8;
const NACKED: &str = "the broker did not take a message; a queue may be full";

pub(super) struct AmqpClient {
    login: Login,
    flags: SinkFlags,
    format: Format,
    /// Spans are published to this queue.
    queue: String,
    publisher: Option<Publisher>,
    progress: Option<Progress>,
    blockage: Blockage,
    warn: Warn,
}

/// What has become of the current batch. It is kept from one try to the next.
#[derive(Default)]
struct Progress {
    unconfirmed: BTreeMap<usize, Vec<u8>>,
    refused: usize,
    reason: String,
    nacked_rounds: u32,
}

impl Progress {
    fn refuse(&mut self, reason: &str) {
        self.refused += 1;
        self.reason = reason.into();
    }

    /// Gives up the largest message if the error is about size. One over the broker's limit would hold up all others
    /// for good.
    fn drop_if_too_large(&mut self, error: &str) {
        let largest = self.unconfirmed.iter().max_by_key(|(_, body)| body.len()).map(|(&place, _)| place);
        if error.contains("message size")
            && let Some(place) = largest
        {
            self.unconfirmed.remove(&place);
            self.refuse(error);
        }
    }
}

impl AmqpClient {
    pub(super) fn new(url: &str, options: &Options<'_>) -> Result<AmqpClient, String> {
        let settings = Settings::resolve("-o", url)?;
        let flags = options.flags.clone();
        let tls = settings.is_tls().then(|| options.tls.connector()).transpose()?;
        if flags.sink_external && tls.is_none() {
            return Err("--sink-external needs TLS: begin the URL with amqps://".into());
        }
        let queue = flags.queue();
        let names = [
            &queue,
            &settings.vhost,
            &flags.sink_exchange,
            &flags.sink_tag_header,
            &flags.sink_time_header,
            &flags.sink_content_type,
        ];
        let more = flags
            .sink_header
            .iter()
            .map(|(name, _)| name)
            .chain(&flags.sink_exchange_type)
            .chain(&flags.sink_content_encoding);
        if names.into_iter().chain(more).any(|name| name.len() > LONGEST_NAME) {
            return Err(format!("a name for the sink is longer than AMQP's {LONGEST_NAME} bytes"));
        }
        Ok(AmqpClient {
            login: Login { settings, tls, is_external: flags.sink_external },
            flags,
            format: options.output.format,
            queue,
            publisher: None,
            progress: None,
            blockage: Blockage::default(),
            warn: options.warn.clone(),
        })
    }

    fn connect(&self, host: usize) -> Result<Publisher, String> {
        let mut publisher = Publisher::connect(&self.login, host, self.login.settings.vhost.as_bytes())?;
        if self.format.is_spans() {
            // An existing queue stays as it is, whatever its type.
            if !publisher.may_have_queue(self.queue.as_bytes())? {
                publisher.declare_queue(self.queue.as_bytes())?;
            }
        } else if let Some(kind) = &self.flags.sink_exchange_type {
            publisher.declare_exchange(self.flags.sink_exchange.as_bytes(), kind)?;
        }
        Ok(publisher)
    }

    fn properties(&self, headers: Option<BTreeMap<&str, String>>) -> Vec<u8> {
        let table = headers.map(|headers| {
            let mut table = Vec::new();
            for (name, value) in headers {
                Value::Text(value.as_bytes()).write_entry(name.as_bytes(), &mut table);
            }
            long(&table)
        });
        let properties = [
            (Property::ContentType, Some(short(self.flags.sink_content_type.as_bytes()))),
            (Property::ContentEncoding, self.flags.sink_content_encoding.as_ref().map(|own| short(own.as_bytes()))),
            (Property::Headers, table),
            (Property::DeliveryMode, Some(vec![if self.flags.sink_transient { 1 } else { 2 }])),
            (Property::AppId, Some(short(OWN_NAME.as_bytes()))),
        ];
        encode_properties(properties)
    }

    fn publish_one(&self, publisher: &mut Publisher, body: &[u8]) -> u64 {
        let (exchange, key, headers) = if self.format.is_spans() {
            ("", self.queue.clone(), None)
        } else {
            let (key, headers) = self.flags.label(body);
            (&*self.flags.sink_exchange, key, Some(headers.into_iter().collect()))
        };
        let properties = &self.properties(headers);
        publisher.publish(&Outgoing { exchange: exchange.as_bytes(), routing_key: key.as_bytes(), properties, body })
    }

    fn publish(&self, publisher: &mut Publisher, progress: &mut Progress) -> Result<(), String> {
        let tags = progress.unconfirmed.iter().map(|(&place, body)| (self.publish_one(publisher, body), place));
        self.confirm(tags.collect(), publisher, progress)?;
        progress.nacked_rounds += 1;
        if !progress.unconfirmed.is_empty() && progress.nacked_rounds < MOST_NACKED_ROUNDS {
            return Err(NACKED.into());
        }
        for _ in 0..progress.unconfirmed.len() {
            progress.refuse(NACKED);
        }
        Ok(())
    }

    /// Waits for the confirm of each message in `open`, which maps confirm tags to places in the batch.
    fn confirm(
        &self,
        mut open: BTreeMap<u64, usize>,
        publisher: &mut Publisher,
        progress: &mut Progress,
    ) -> Result<(), String> {
        while !open.is_empty() {
            match publisher.answer(CONFIRM_TIMEOUT)? {
                Some(Answer::Confirm { tag, multiple, is_taken }) => {
                    let first = if multiple { 0 } else { tag };
                    while let Some((&number, &place)) = open.range(first..=tag).next() {
                        open.remove(&number);
                        if is_taken {
                            progress.unconfirmed.remove(&place);
                        }
                    }
                }
                Some(Answer::Return(returned)) => {
                    let exchange = printable(exchange_label(&returned.exchange));
                    progress.refuse(&format!("no queue is bound to {exchange} for their routing key"));
                }
                Some(Answer::Refusal(words)) => return Err(words),
                Some(Answer::Blocked(reason)) => {
                    let cause = format!("the broker blocks publishers: {reason}");
                    (self.warn)(format!("{cause}; waiting for it"));
                    self.blockage.set(Some(cause));
                }
                Some(Answer::Unblocked) => {
                    (self.warn)("the broker takes publishes again".into());
                    self.blockage.set(None);
                }
                // It still takes what waits in the socket, so a second try would send that twice.
                None if self.blockage.cause().is_some() => {}
                None => return Err("the broker confirms nothing".into()),
            }
        }
        Ok(())
    }

    fn try_once(&mut self, host: usize, progress: &mut Progress) -> Result<(), String> {
        let mut publisher = self.publisher.take().map_or_else(|| self.connect(host), Ok)?;
        let outcome = self.publish(&mut publisher, progress);
        if outcome.is_ok() {
            self.publisher = Some(publisher);
        } else {
            self.blockage.set(None);
            publisher.close();
        }
        outcome
    }
}

impl SinkClient for AmqpClient {
    fn hosts(&self) -> Vec<String> {
        self.login.settings.hosts.iter().map(ToString::to_string).collect()
    }

    fn blockage(&self) -> Blockage {
        self.blockage.clone()
    }

    fn open(&mut self) -> Result<(), String> {
        self.publisher = Some(self.connect(0)?);
        Ok(())
    }

    fn deliver(&mut self, host: usize, batch: &[JsonLine]) -> Result<Option<Refusal>, String> {
        let mut progress = self.progress.take().unwrap_or_else(|| {
            let bodies = if self.format.is_spans() {
                vec![self.format.list(batch)]
            } else {
                batch.iter().map(|line| line.to_vec()).collect()
            };
            Progress { unconfirmed: bodies.into_iter().enumerate().collect(), ..Progress::default() }
        });
        if let Err(error) = self.try_once(host, &mut progress) {
            progress.drop_if_too_large(&error);
            self.progress = Some(progress);
            return Err(error);
        }
        // All spans of a batch go in one message.
        let count = if self.format.is_spans() { batch.len() } else { progress.refused };
        Ok((progress.refused > 0).then_some(Refusal { count, reason: progress.reason }))
    }

    fn close(&mut self) {
        if let Some(publisher) = self.publisher.take() {
            publisher.close();
        }
    }
}
