//! `amqp-pcap proxy`: clients that connect through it.

use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;

use super::address;
use super::checks::CommandInputs;
use super::failure::Failure;
use super::flags::Flags;
use super::run::Run;
use crate::capture::Relay;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  amqp-pcap proxy --listen 5673 --upstream localhost:5672    then point a client at localhost:5673
  amqp-pcap proxy --listen 5672 --upstream amqps://mq.example.com")]
pub(super) struct Proxy {
    /// Where clients connect: host:port, or a bare port on loopback
    #[arg(long, value_name = "ADDRESS", value_parser = super::values::listening_address)]
    listen: SocketAddr,
    /// The broker: host, host:port, or amqps://host for TLS
    #[arg(long, value_name = "ADDRESS")]
    upstream: String,
    #[command(flatten)]
    pub(super) flags: Flags,
}

impl Proxy {
    pub(super) fn run(self) -> Result<ExitCode, Failure> {
        let Proxy { listen, upstream, flags } = self;

        // Not parsed by clap, whose message would repeat a password.
        let upstream = address::broker(&upstream, false)
            .ok_or_else(|| Failure::Usage("--upstream should be host, host:port or amqps://host".into()))?;
        flags.check(CommandInputs { uses_tls: upstream.is_tls, ..CommandInputs::default() })?;
        let tls = upstream.is_tls.then(|| flags.tls.connector()).transpose().map_err(Failure::Job)?;
        let unusable = |error| Failure::Job(format!("cannot listen on {listen}: {error}"));
        let listener = TcpListener::bind(listen).map_err(unusable)?;
        let address = listener.local_addr().map_err(unusable)?;
        let is_itself = |target: SocketAddr| {
            target == address
                || (target.port() == address.port() && target.ip().is_loopback() && address.ip().is_unspecified())
        };
        let targets = std::net::ToSocketAddrs::to_socket_addrs(&(&*upstream.host, upstream.port));
        if targets.map_err(|error| Failure::Job(format!("cannot find {upstream}: {error}")))?.any(is_itself) {
            return Err(Failure::Usage("--upstream is the proxy's own address".into()));
        }
        let scheme = if upstream.is_tls { "amqps://" } else { "" };
        let command = format!("amqp-pcap proxy --listen {address} --upstream {scheme}{upstream}");
        let mut run = Run::live(&flags, command, format!("Relaying {address} to {upstream}."))?;

        #[cfg(unix)]
        raise_open_files_limit();
        let relay = Relay {
            upstream,
            tls,
            warn: run.warnings.warn.clone(),
            clients: Default::default(),
            upstreams: Default::default(),
        };
        let mut asker = flags.asker()?;
        if let Some(asker) = &mut asker {
            asker.upstreams = Some(relay.upstreams.clone());
        }
        run.clients = Some(relay.clients.clone());
        let tap = relay.start(listener, run.setup.plan.framing.limits.relay_backlog_bytes()).map_err(unusable)?;
        let source = run.with_snapshots(Box::new(tap), asker)?;
        run.run(source)
    }
}

/// Each client takes two sockets, so the usual soft limit of 1,024 would serve about 500.
#[cfg(unix)]
fn raise_open_files_limit() {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};

    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        // If this fails, the relay warns when it cannot accept a client.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
}
