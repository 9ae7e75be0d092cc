//! The flags of `replay`.

use std::path::PathBuf;

use crate::cli::broker::{Login, Settings};
use crate::cli::failure::Failure;
use crate::cli::tls_files::TlsFiles;
use crate::model::Name;
use crate::protocol::client::LONGEST_NAME;
use crate::replay::Options;

#[derive(Debug, clap::Args)]
pub(super) struct ReplayFlags {
    /// The broker: amqp[s]://USER:PASSWORD@HOST/VHOST. The password can also be in RABBIT_PASSWORD
    #[arg(long, value_name = "URL")]
    to: Option<String>,
    /// Send the messages. Without it, they are only listed
    #[arg(long, requires = "to")]
    pub(super) yes: bool,
    /// Pick what `analyze --show lost` lists, and send each only to the queue that lost it
    #[arg(long)]
    pub(super) lost: bool,
    /// Also pick the messages that are only likely lost
    #[arg(long, requires = "lost")]
    pub(super) likely: bool,
    /// Send to this exchange; '' is the default exchange
    #[arg(long, value_name = "NAME", value_parser = name)]
    exchange_to: Option<Name>,
    /// Send with this routing key
    #[arg(long, value_name = "KEY", value_parser = name)]
    routing_key_to: Option<Name>,
    /// Send at most this many messages a second
    #[arg(long, value_name = "N", value_parser = positive)]
    pub(super) rate: Option<f64>,
    /// Keep the captured timing, this many times as fast; 1 is as it was
    #[arg(long, value_name = "FACTOR", value_parser = positive)]
    pub(super) speed: Option<f64>,
    /// Stop after sending this many; the next run goes on from there
    #[arg(short, long, value_name = "N", requires = "yes", value_parser = clap::value_parser!(u64).range(1..))]
    pub(super) count: Option<u64>,
    /// Do not add the header x-replayed
    #[arg(long)]
    no_mark: bool,
    /// Keep another user's user_id. The broker takes it only from a user with the impersonator tag
    #[arg(long)]
    keep_user_id: bool,
    /// Also send messages of other protocols, in the form that RabbitMQ gives them in AMQP 0-9-1
    #[arg(long)]
    convert: bool,
    /// Note here what has been confirmed, to go on after an interruption [default: in $XDG_STATE_HOME/amqp-pcap]
    #[arg(long, value_name = "FILE", requires = "yes")]
    pub(super) state: Option<PathBuf>,
    /// Send all again, whatever an interrupted run has got confirmed
    #[arg(long, requires = "yes")]
    pub(super) restart: bool,
}

fn name(text: &str) -> Result<Name, String> {
    if text.len() > LONGEST_NAME { Err(format!("AMQP allows {LONGEST_NAME} bytes")) } else { Ok(text.into()) }
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0).ok_or("it should be a number above 0")
}

impl ReplayFlags {
    pub(super) fn login(&self, files: &TlsFiles) -> Result<Option<Login>, Failure> {
        let Some(url) = &self.to else { return Ok(None) };
        let settings = Settings::resolve("--to", url).map_err(Failure::Usage)?;
        if settings.vhost.len() > LONGEST_NAME {
            return Err(Failure::Usage(format!("the vhost of --to is longer than AMQP's {LONGEST_NAME} bytes")));
        }
        let tls = settings.is_tls().then(|| files.connector()).transpose().map_err(Failure::Job)?;
        let is_external = tls.is_some() && files.cert_file.is_some() && settings.password.is_none();
        Ok(Some(Login { settings, tls, is_external }))
    }

    pub(super) fn options(&self, login: Option<&Login>) -> Options {
        Options {
            // RabbitMQ's tools and this one's text call the default exchange so.
            exchange: self.exchange_to.clone().map(|own| if *own == *b"amq.default" { Name::default() } else { own }),
            routing_key: self.routing_key_to.clone(),
            marks: !self.no_mark,
            user: login.map(|login| Name::from(&*login.settings.user)).unwrap_or_default(),
            keeps_user_id: self.keep_user_id,
            converts: self.convert,
        }
    }
}
