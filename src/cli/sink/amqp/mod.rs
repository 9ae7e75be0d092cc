//! Publishes to RabbitMQ with confirms: spans in lists to a queue, records one by one to an exchange.

mod answers;
mod channel;
mod job;
mod settings;

use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::time::timeout;

use self::channel::{Link, Progress};
use self::job::Job;
pub(super) use self::settings::Settings;
use super::courier::{Line, Refusal, Transport};
use super::flags::Options;
use super::labels::LONGEST_NAME;
use crate::model::printable;

/// For one batch. A broker that is this silent is left for the next.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(15);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Publisher {
    job: Job,
    link: Option<Link>,
    progress: Option<Progress>,
    /// Its own thread answers heartbeats between batches.
    runtime: Runtime,
}

impl Publisher {
    pub(super) fn new(url: &str, options: &Options<'_>) -> Result<Publisher, String> {
        let (settings, flags) = (Settings::resolve(url)?, options.flags.clone());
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
        let job = Job { settings, flags, tls, format: options.output.format, queue };
        Ok(Publisher { job, link: None, progress: None, runtime: runtime.map_err(|error| error.to_string())? })
    }
}

impl Transport for Publisher {
    fn hosts(&self) -> Vec<String> {
        self.job.settings.hosts.iter().map(ToString::to_string).collect()
    }

    fn open(&mut self) -> Result<(), String> {
        let link = self.runtime.block_on(self.job.connect_in_time(0));
        self.link = Some(link.map_err(|error| printable(error.as_bytes()).into_owned())?);
        Ok(())
    }

    fn deliver(&mut self, host: usize, batch: &[Line]) -> Result<Option<Refusal>, String> {
        let Publisher { job, link: kept, runtime, .. } = self;
        let progress = self.progress.get_or_insert_with(|| job.progress(batch));
        let attempt = async {
            let mut link = match kept.take() {
                Some(link) => link,
                None => job.connect_in_time(host).await?,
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
