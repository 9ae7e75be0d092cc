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
use super::channel::{BrokerConnection, Progress};
use super::settings::Settings;
use crate::cli::sink::flags::SinkFlags;
use crate::cli::sink::network::JsonLine;
use crate::export::Format;
use crate::model::rabbitmq::between;
use crate::model::{OWN_NAME, printable};

/// A nacked message is published at most this often, as each round gives another copy to the queues that do take it.
const MOST_NACKED_ROUNDS: u32 = 8;

const NACKED: &str = "the broker did not take a message; a queue may be full";

pub(super) struct Publishing {
    pub(super) settings: Settings,
    pub(super) flags: SinkFlags,
    pub(super) tls: Option<TlsConnector>,
    pub(super) format: Format,
    /// Spans are published to this queue.
    pub(super) queue: String,
}

impl Publishing {
    pub(super) async fn connect_in_time(&self, host: usize) -> Result<BrokerConnection, String> {
        timeout(self.settings.connection_timeout, self.connect(host)).await.map_err(|_| "connecting timed out")?
    }

    async fn connect(&self, host: usize) -> Result<BrokerConnection, String> {
        let Settings { hosts, user, password, vhost, .. } = &self.settings;
        let server = &hosts[host];
        let name = if server.host.contains(':') { format!("[{}]", server.host) } else { server.host.clone() };
        let mut arguments =
            OpenConnectionArguments::new(&name, server.port, user, password.as_deref().unwrap_or("guest"));
        arguments.virtual_host(vhost).connection_name(OWN_NAME);
        if let Some(tls) = &self.tls {
            arguments.tls_adaptor(TlsAdaptor::new(tls.clone(), server.host.clone()));
        }
        if self.flags.sink_external {
            arguments.credentials(SecurityCredentials::new_external());
        }
        let connection = Connection::open(&arguments).await.map_err(|error| self.explain(error.to_string()))?;
        let (sender, answers) = unbounded_channel();
        let channel = self.open_channel(&connection, Answers(sender)).await.map_err(|error| error.to_string())?;
        let mut broker = BrokerConnection { connection, channel, answers, published: 0 };
        self.declare(&broker).await.map_err(|error| broker.explain(error))?;
        Ok(broker)
    }

    /// Says why a connection did not open.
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

    async fn declare(&self, BrokerConnection { connection, channel, .. }: &BrokerConnection) -> Result<(), Error> {
        if self.format.is_spans() {
            // An existing queue stays as it is, whatever its type. Asking for a missing one costs the channel.
            let probe = connection.open_channel(None).await?;
            let mut queue = QueueDeclareArguments::durable_client_named(&self.queue);
            probe.register_callback(Answers(unbounded_channel().0)).await?;
            if probe.queue_declare(queue.passive(true).finish()).await.is_ok() {
                probe.close().await?;
            } else {
                channel.queue_declare(queue.passive(false).finish()).await?;
            }
        } else if let Some(kind) = &self.flags.sink_exchange_type {
            channel
                .exchange_declare(ExchangeDeclareArguments::new(&self.flags.sink_exchange, kind).durable(true).finish())
                .await?;
        }
        Ok(())
    }

    fn message(&self, body: Vec<u8>) -> (BasicProperties, Vec<u8>, BasicPublishArguments) {
        let flags = &self.flags;
        let mut properties = BasicProperties::default();
        properties
            .with_app_id(OWN_NAME)
            .with_content_type(&flags.sink_content_type)
            .with_persistence(!flags.sink_transient);
        if let Some(encoding) = &flags.sink_content_encoding {
            properties.with_content_encoding(encoding);
        }
        let mut route = BasicPublishArguments::new("", &self.queue);
        if !self.format.is_spans() {
            let (key, headers) = flags.label(&body);
            let mut table = FieldTable::new();
            for (name, value) in headers {
                if let Ok(name) = name.try_into() {
                    table.insert(name, value.into());
                }
            }
            properties.with_headers(table);
            route = BasicPublishArguments::new(&flags.sink_exchange, &key);
        }
        (properties, body, route.mandatory(true).finish())
    }

    pub(super) fn progress(&self, batch: &[JsonLine]) -> Progress {
        let bodies = if self.format.is_spans() {
            vec![self.format.list(batch)]
        } else {
            batch.iter().map(|line| line.to_vec()).collect()
        };
        Progress {
            unconfirmed: bodies.into_iter().enumerate().collect(),
            refused: 0,
            reason: String::new(),
            nacked_rounds: 0,
        }
    }

    pub(super) async fn publish(&self, broker: &mut BrokerConnection, progress: &mut Progress) -> Result<(), String> {
        let mut open = BTreeMap::new();
        for (&place, body) in &progress.unconfirmed {
            let (properties, body, route) = self.message(body.clone());
            broker.channel.basic_publish(properties, body, route).await.map_err(|error| broker.explain(error))?;
            broker.published += 1;
            open.insert(broker.published, place);
        }
        broker.confirm(open, progress).await?;
        progress.nacked_rounds += 1;
        if !progress.unconfirmed.is_empty() && progress.nacked_rounds < MOST_NACKED_ROUNDS {
            return Err(NACKED.into());
        }
        for _ in 0..progress.unconfirmed.len() {
            progress.refuse(NACKED);
        }
        Ok(())
    }
}
