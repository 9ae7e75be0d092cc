//! How to log in to the broker, what to declare there, and what to publish.

use std::collections::BTreeMap;

use amqprs::callbacks::DefaultConnectionCallback;
use amqprs::channel::{
    BasicPublishArguments, Channel, ConfirmSelectArguments, ExchangeDeclareArguments, QueueDeclareArguments,
};
use amqprs::connection::{Connection, OpenConnectionArguments};
use amqprs::error::Error;
use amqprs::security::SecurityCredentials;
use amqprs::tls::TlsAdaptor;
use amqprs::{BasicProperties, FieldTable};
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::answers::Answers;
use super::channel::{Link, Progress};
use super::settings::Settings;
use crate::cli::sink::courier::Line;
use crate::cli::sink::flags::SinkFlags;
use crate::export::Format;
use crate::model::rabbitmq::between;
use crate::model::{OWN_NAME, printable};

/// Each round gives another copy to the queues that do take a message.
const MOST_NACKED_ROUNDS: u32 = 8;

const NACKED: &str = "the broker did not take a message; a queue may be full";

pub(super) struct Job {
    pub(super) settings: Settings,
    pub(super) flags: SinkFlags,
    pub(super) tls: Option<TlsConnector>,
    pub(super) format: Format,
    /// For spans.
    pub(super) queue: String,
}

impl Job {
    pub(super) async fn connect_in_time(&self, host: usize) -> Result<Link, String> {
        timeout(self.settings.connection_timeout, self.connect(host)).await.map_err(|_| "connecting timed out")?
    }

    async fn connect(&self, host: usize) -> Result<Link, String> {
        let Settings { hosts, user, password, vhost, .. } = &self.settings;
        let remote = &hosts[host];
        let name = if remote.host.contains(':') { format!("[{}]", remote.host) } else { remote.host.clone() };
        let mut arguments =
            OpenConnectionArguments::new(&name, remote.port, user, password.as_deref().unwrap_or("guest"));
        arguments.virtual_host(vhost).connection_name(OWN_NAME);
        if let Some(tls) = &self.tls {
            arguments.tls_adaptor(TlsAdaptor::new(tls.clone(), remote.host.clone()));
        }
        if self.flags.sink_external {
            arguments.credentials(SecurityCredentials::new_external());
        }
        let connection = Connection::open(&arguments).await.map_err(|error| self.explain(error.to_string()))?;
        let (sender, answers) = unbounded_channel();
        let channel = self.open_channel(&connection, Answers(sender)).await.map_err(|error| error.to_string())?;
        let mut link = Link { connection, channel, answers, published: 0 };
        self.declare(&link).await.map_err(|error| link.explain(error))?;
        Ok(link)
    }

    /// Why a connection did not open.
    fn explain(&self, error: String) -> String {
        // amqprs gives the broker's words only inside its debug form of the close.
        if let Some(words) = between(error.as_bytes(), b", \"", b"\")") {
            return format!("the broker refused the connection: {}", printable(words));
        }
        if (error.contains("os error") && !error.contains("reset")) || error.contains("certificate") {
            return error;
        }
        // RabbitMQ refuses this client's login by hanging up.
        let lacks_password = self.settings.password.is_none() && !self.flags.sink_external;
        let advice = if lacks_password {
            "give a password in the URL or in RABBIT_PASSWORD"
        } else {
            "check the user and password"
        };
        format!("the login failed; {advice} ({error})")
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

    pub(super) fn progress(&self, batch: &[Line]) -> Progress {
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

    pub(super) async fn publish(&self, link: &mut Link, progress: &mut Progress) -> Result<(), String> {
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
