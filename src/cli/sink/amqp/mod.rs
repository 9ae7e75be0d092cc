//! Publishes to RabbitMQ with confirms: spans in lists to a queue, records one by one to an exchange.

mod answers;
mod channel;
mod publishing;
mod settings;

use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::time::timeout;

use self::channel::{BrokerConnection, Progress};
use self::publishing::Publishing;
pub(super) use self::settings::Settings;
use super::flags::Options;
use super::labels::LONGEST_NAME;
use super::network::{JsonLine, Refusal, SinkClient};
use crate::model::printable;

/// A broker has this long to confirm one batch. If it stays silent, the next broker is tried.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(15);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct AmqpClient {
    publishing: Publishing,
    broker: Option<BrokerConnection>,
    progress: Option<Progress>,
    /// The runtime's own thread answers heartbeats between batches.
    runtime: Runtime,
}

impl AmqpClient {
    pub(super) fn new(url: &str, options: &Options<'_>) -> Result<AmqpClient, String> {
        let settings = Settings::resolve(url)?;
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
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let publishing = Publishing { settings, flags, tls, format: options.output.format, queue };
        Ok(AmqpClient {
            publishing,
            broker: None,
            progress: None,
            runtime: runtime.map_err(|error| error.to_string())?,
        })
    }
}

impl SinkClient for AmqpClient {
    fn hosts(&self) -> Vec<String> {
        self.publishing.settings.hosts.iter().map(ToString::to_string).collect()
    }

    fn open(&mut self) -> Result<(), String> {
        let broker = self.runtime.block_on(self.publishing.connect_in_time(0));
        self.broker = Some(broker.map_err(|error| printable(error.as_bytes()).into_owned())?);
        Ok(())
    }

    fn deliver(&mut self, host: usize, batch: &[JsonLine]) -> Result<Option<Refusal>, String> {
        let AmqpClient { publishing, broker: kept, runtime, .. } = self;
        let progress = self.progress.get_or_insert_with(|| publishing.progress(batch));
        let attempt = async {
            let mut broker = match kept.take() {
                Some(broker) => broker,
                None => publishing.connect_in_time(host).await?,
            };
            timeout(CONFIRM_TIMEOUT, publishing.publish(&mut broker, progress))
                .await
                .map_err(|_| "the broker confirms nothing")??;
            *kept = Some(broker);
            Ok::<(), String>(())
        };
        if let Err(error) = runtime.block_on(attempt) {
            let error = printable(error.as_bytes()).into_owned();
            progress.drop_if_too_large(&error);
            return Err(error);
        }
        // All spans of a batch go in one message.
        let count = if publishing.format.is_spans() { batch.len() } else { progress.refused };
        let refusal = (progress.refused > 0).then(|| Refusal { count, reason: progress.reason.clone() });
        self.progress = None;
        Ok(refusal)
    }

    fn close(&mut self) {
        let broker = self.broker.take();
        self.runtime.block_on(async {
            if let Some(BrokerConnection { connection, channel, .. }) = broker {
                let _ = timeout(CLOSE_TIMEOUT, channel.close()).await;
                let _ = timeout(CLOSE_TIMEOUT, connection.close()).await;
            }
        });
    }
}
