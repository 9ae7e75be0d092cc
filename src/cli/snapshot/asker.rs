//! Takes snapshots from the sources that the flags name.

use serde_json::{Value, json};

use super::from_management;
use super::helper::Helper;
use super::rabbitmqctl::Rabbitmqctl;
use crate::capture::Upstreams;
use crate::cli::failure::Failure;
use crate::cli::tls_files::TlsFiles;
use crate::model::{Limits, Timestamp};
use crate::topology::snapshot::document;
use crate::topology::socket_address;

#[derive(Clone, Debug, clap::Args)]
pub(in crate::cli) struct NodeFlags {
    /// Ask the broker's node for its connections, consumers, queues, bindings and policies. COMMAND is split into
    /// words, such as 'docker exec mq rabbitmqctl'
    #[arg(long, value_name = "COMMAND", num_args = 0..=1, default_missing_value = "rabbitmqctl")]
    pub(in crate::cli) rabbitmqctl: Option<String>,
    /// Ask it for the keys of its clients' TLS connections too, which opens them without their handshake
    #[arg(long, requires = "rabbitmqctl")]
    pub(in crate::cli) tls_keys: bool,
}

impl NodeFlags {
    pub(super) fn command(&self, most_bytes: usize) -> Result<Option<Rabbitmqctl>, Failure> {
        let Some(text) = &self.rabbitmqctl else { return Ok(None) };
        match shlex::split(text).filter(|words| !words.is_empty()) {
            Some(words) => Ok(Some(Rabbitmqctl { words, wants_keys: self.tls_keys, most_bytes })),
            None => Err(Failure::Usage("--rabbitmqctl needs a command, with each quote closed".into())),
        }
    }
}

pub(in crate::cli) struct Asker {
    command: Option<Rabbitmqctl>,
    helper: Option<Helper>,
    management: Vec<String>,
    tls: TlsFiles,
    /// The broker knows the clients of `proxy` by these sockets.
    pub(in crate::cli) upstreams: Option<Upstreams>,
}

/// Puts each client of the relay in the place of the relay's own socket.
fn see_through(upstreams: &Upstreams, lists: &mut Value) {
    let rename = |row: &mut Value| {
        if let Some(client) = socket_address(row).and_then(|socket| upstreams.client_of(socket)) {
            for prefix in ["peer", "socket_peer"] {
                row[format!("{prefix}_host")] = json!(client.ip());
                row[format!("{prefix}_port")] = json!(client.port());
            }
        }
    };
    for (list, place) in [("connections", ""), ("tls", ""), ("consumers", "/channel_details")] {
        let rows = lists.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for row in rows.filter_map(|row| row.pointer_mut(place)) {
            rename(row);
        }
    }
}

impl Asker {
    /// Gives `None` if the flags name no source.
    pub(in crate::cli) fn new(
        node: &NodeFlags,
        management: &[String],
        tls: &TlsFiles,
        limits: Limits,
    ) -> Result<Option<Asker>, Failure> {
        let command = node.command(limits.snapshot_bytes())?;
        let is_needed = command.is_some() || !management.is_empty();
        Ok(is_needed.then(|| Asker {
            command,
            helper: None,
            management: management.into(),
            tls: tls.clone(),
            upstreams: None,
        }))
    }

    /// Lets the command go on running with the rights that this process has now.
    #[cfg_attr(not(all(feature = "live", unix)), expect(dead_code, reason = "only `live` gives up root"))]
    pub(in crate::cli) fn keep_rights(&mut self) -> Result<(), Failure> {
        let helper = self.command.as_ref().map(Helper::start).transpose();
        self.helper = helper.map_err(|error| Failure::Job(format!("cannot keep root for --rabbitmqctl: {error}")))?;
        Ok(())
    }

    /// Takes one snapshot from each source.
    pub(in crate::cli) fn ask(&mut self) -> Result<Vec<Value>, String> {
        let mut documents = Vec::new();
        if let Some(command) = &self.command {
            let began = Timestamp::now();
            let answer = self.helper.as_mut().map_or_else(|| command.run(), Helper::run);
            let lists = answer.and_then(|answer| command.lists(&answer));
            documents.push(document(
                began,
                Timestamp::now(),
                lists.map_err(|cause| format!("cannot use --rabbitmqctl: {cause}"))?,
            ));
        }
        for url in &self.management {
            let began = Timestamp::now();
            let lists = from_management::lists(url, &self.tls).map_err(|error| error.to_string())?;
            documents.push(document(began, Timestamp::now(), lists));
        }
        if let Some(upstreams) = &self.upstreams {
            for document in &mut documents {
                see_through(upstreams, document);
            }
        }
        Ok(documents)
    }
}
