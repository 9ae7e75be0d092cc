//! Publishes to RabbitMQ with confirms: spans in lists to a queue, records one by one to an exchange.

mod answers;
mod settings;

use std::collections::BTreeMap;
use std::time::Duration;

use amqprs::callbacks::DefaultConnectionCallback;
use amqprs::channel::{
    BasicPublishArguments, Channel, ConfirmSelectArguments, ExchangeDeclareArguments, QueueDeclareArguments,
};
use amqprs::connection::{Connection, OpenConnectionArguments};
use amqprs::error::Error;
use amqprs::security::SecurityCredentials;
use amqprs::tls::TlsAdaptor;
use amqprs::{BasicProperties, FieldTable};
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use self::answers::{Answer, Answers};
use self::settings::Settings;
use super::address::variable;
use super::courier::{Line, Refusal, Transport};
use super::labels::LONGEST_NAME;
use super::{Options, SinkFlags};
use crate::base::{OWN_NAME, printable};
use crate::output::Format;

/// For one batch. A broker that is this silent is left for the next.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(15);
/// Each round gives another copy to the queues that do take a message.
const MOST_NACKED_ROUNDS: u32 = 8;
const NACKED: &str = "the broker did not take a message; a queue may be full";
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Publisher {
    job: Job,
    link: Option<Link>,
    progress: Option<Progress>,
    /// Its own thread answers heartbeats between batches.
    runtime: Runtime,
}

struct Job {
    settings: Settings,
    flags: SinkFlags,
    tls: Option<TlsConnector>,
    format: Format,
    /// For spans.
    queue: String,
}

struct Link {
    connection: Connection,
    channel: Channel,
    answers: UnboundedReceiver<Answer>,
    published: u64,
}

/// Of the batch in hand, from one try to the next.
struct Progress {
    unconfirmed: BTreeMap<usize, Vec<u8>>,
    refused: usize,
    reason: String,
    nacked_rounds: u32,
}

impl Publisher {
    pub(super) fn new(url: &str, options: &Options<'_>) -> Result<Publisher, String> {
        let (settings, flags) = (Settings::resolve(url)?, options.flags.clone());
        let tls = settings.hosts[0].is_tls.then(|| options.tls.connector()).transpose()?;
        if flags.sink_external && tls.is_none() {
            return Err("--sink-external needs TLS: begin the URL with amqps://".into());
        }
        let queue = flags.sink_queue.clone().or(variable("RABBIT_QUEUE")).unwrap_or("zipkin".into());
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
        let job = Job { settings, flags, tls, format: options.output.format, queue };
        Ok(Publisher { job, link: None, progress: None, runtime: runtime.map_err(|error| error.to_string())? })
    }
}

impl Link {
    /// The broker's own words, if it has closed the channel.
    fn explain(&mut self, error: Error) -> String {
        let words = std::iter::from_fn(|| self.answers.try_recv().ok()).find_map(|answer| match answer {
            Answer::Close(words) => Some(words),
            _ => None,
        });
        words.unwrap_or_else(|| error.to_string())
    }

    /// `open` has each message's place in the batch, by its confirm number.
    async fn confirm(&mut self, mut open: BTreeMap<u64, usize>, progress: &mut Progress) -> Result<(), String> {
        while !open.is_empty() {
            let answer = tokio::select! {
                biased;
                answer = self.answers.recv() => answer,
                _ = self.connection.listen_network_io_failure() => None,
            };
            match answer.ok_or("the connection was lost")? {
                Answer::Confirm { tag, multiple, is_taken } => {
                    let answered = open.extract_if(if multiple { 0 } else { tag }..=tag, |_, _| true);
                    answered.filter(|_| is_taken).for_each(|(_, place)| _ = progress.unconfirmed.remove(&place));
                }
                Answer::Return => progress.refuse("no queue is bound for their routing key"),
                Answer::Close(words) => return Err(words),
            }
        }
        Ok(())
    }
}

impl Progress {
    fn refuse(&mut self, reason: &str) {
        (self.refused, self.reason) = (self.refused + 1, reason.into());
    }

    /// A message that is over the broker's limit would hold up all others for good.
    fn note(&mut self, error: &str) {
        let largest = self.unconfirmed.iter().max_by_key(|(_, body)| body.len()).map(|(&place, _)| place);
        if error.contains("message size") && largest.is_some_and(|place| self.unconfirmed.remove(&place).is_some()) {
            self.refuse(error);
        }
    }
}

impl Job {
    async fn connect(&self, host: usize) -> Result<Link, String> {
        let Settings { hosts, user, password, vhost, .. } = &self.settings;
        let remote = &hosts[host];
        let name = if remote.host.contains(':') { format!("[{}]", remote.host) } else { remote.host.clone() };
        let mut arguments = OpenConnectionArguments::new(&name, remote.port, user, password);
        arguments.virtual_host(vhost).connection_name(OWN_NAME);
        if let Some(tls) = &self.tls {
            arguments.tls_adaptor(TlsAdaptor::new(tls.clone(), remote.host.clone()));
        }
        if self.flags.sink_external {
            arguments.credentials(SecurityCredentials::new_external());
        }
        let connection = Connection::open(&arguments).await.map_err(|error| match error.to_string() {
            // RabbitMQ refuses this client's login by hanging up.
            text if (text.contains("os error") && !text.contains("reset")) || text.contains("certificate") => text,
            text => format!("the login failed; check the user, password and vhost ({text})"),
        })?;
        let (sender, answers) = unbounded_channel();
        let channel = self.open_channel(&connection, Answers(sender)).await.map_err(|error| error.to_string())?;
        let mut link = Link { connection, channel, answers, published: 0 };
        self.declare(&link).await.map_err(|error| link.explain(error))?;
        Ok(link)
    }

    async fn open_channel(&self, connection: &Connection, answers: Answers) -> Result<Channel, Error> {
        connection.register_callback(DefaultConnectionCallback).await?;
        let channel = connection.open_channel(None).await?;
        channel.register_callback(answers).await?;
        channel.confirm_select(ConfirmSelectArguments::default()).await?;
        Ok(channel)
    }

    async fn declare(&self, Link { connection, channel, .. }: &Link) -> Result<(), Error> {
        if self.format.is_spans() {
            // One that is there stays as it is, whatever its type. Asking for a missing one costs the channel.
            let (probe, mut queue) =
                (connection.open_channel(None).await?, QueueDeclareArguments::durable_client_named(&self.queue));
            probe.register_callback(Answers(unbounded_channel().0)).await?;
            match probe.queue_declare(queue.passive(true).finish()).await {
                Ok(_) => probe.close().await?,
                Err(_) => _ = channel.queue_declare(queue.passive(false).finish()).await?,
            }
        } else if let Some(kind) = &self.flags.sink_exchange_type {
            channel
                .exchange_declare(ExchangeDeclareArguments::new(&self.flags.sink_exchange, kind).durable(true).finish())
                .await?;
        }
        Ok(())
    }

    fn message(&self, body: Vec<u8>) -> (BasicProperties, Vec<u8>, BasicPublishArguments) {
        let (flags, mut properties) = (&self.flags, BasicProperties::default());
        properties
            .with_app_id(OWN_NAME)
            .with_content_type(&flags.sink_content_type)
            .with_persistence(!flags.sink_transient);
        flags.sink_content_encoding.iter().for_each(|encoding| _ = properties.with_content_encoding(encoding));
        let mut route = BasicPublishArguments::new("", &self.queue);
        if !self.format.is_spans() {
            let ((key, headers), mut table) = (flags.label(&body), FieldTable::new());
            for (name, value) in headers {
                name.try_into().into_iter().for_each(|name| _ = table.insert(name, value.clone().into()));
            }
            properties.with_headers(table);
            route = BasicPublishArguments::new(&flags.sink_exchange, &key);
        }
        (properties, body, route.mandatory(true).finish())
    }

    fn progress(&self, batch: &[Line]) -> Progress {
        let bodies = match self.format.is_spans() {
            true => vec![self.format.list(batch)],
            false => batch.iter().map(|line| line.to_vec()).collect(),
        };
        Progress {
            unconfirmed: bodies.into_iter().enumerate().collect(),
            refused: 0,
            reason: String::new(),
            nacked_rounds: 0,
        }
    }

    async fn publish(&self, link: &mut Link, progress: &mut Progress) -> Result<(), String> {
        let mut open = BTreeMap::new();
        for (&place, body) in &progress.unconfirmed {
            let (properties, body, route) = self.message(body.clone());
            link.channel.basic_publish(properties, body, route).await.map_err(|error| link.explain(error))?;
            link.published += 1;
            open.insert(link.published, place);
        }
        link.confirm(open, progress).await?;
        progress.nacked_rounds += 1;
        if !progress.unconfirmed.is_empty() && progress.nacked_rounds < MOST_NACKED_ROUNDS {
            return Err(NACKED.into());
        }
        (0..progress.unconfirmed.len()).for_each(|_| progress.refuse(NACKED));
        Ok(())
    }
}

impl Transport for Publisher {
    fn hosts(&self) -> Vec<String> {
        self.job.settings.hosts.iter().map(ToString::to_string).collect()
    }

    fn deliver(&mut self, host: usize, batch: &[Line]) -> Result<Option<Refusal>, String> {
        let Publisher { job, link: kept, runtime, .. } = self;
        let progress = self.progress.get_or_insert_with(|| job.progress(batch));
        let attempt = async {
            let mut link = match kept.take() {
                Some(link) => link,
                None => timeout(job.settings.connection_timeout, job.connect(host))
                    .await
                    .map_err(|_| "connecting timed out")??,
            };
            timeout(CONFIRM_TIMEOUT, job.publish(&mut link, progress))
                .await
                .map_err(|_| "the broker confirms nothing")??;
            *kept = Some(link);
            Ok(())
        };
        runtime
            .block_on(attempt)
            .map_err(|error: String| printable(error.as_bytes()).into_owned())
            .inspect_err(|error| progress.note(error))?;
        let (Progress { refused, reason, .. }, is_spans) = (&*progress, job.format.is_spans());
        let refusal = (*refused > 0)
            .then(|| Refusal { count: if is_spans { batch.len() } else { *refused }, reason: reason.clone() });
        self.progress = None;
        Ok(refusal)
    }

    fn close(&mut self) {
        let link = self.link.take();
        self.runtime.block_on(async {
            if let Some(Link { connection, channel, .. }) = link {
                let _ = timeout(CLOSE_TIMEOUT, channel.close()).await;
                let _ = timeout(CLOSE_TIMEOUT, connection.close()).await;
            }
        });
    }
}
