//! The address of a broker that this tool connects to.

use rustls::pki_types::ServerName;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Server {
    /// The host is a name or an IP address, without brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) is_tls: bool,
}

impl std::fmt::Display for Server {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Server { host, port, .. } = self;
        if host.contains(':') { write!(out, "[{host}]:{port}") } else { write!(out, "{host}:{port}") }
    }
}

impl Server {
    pub(crate) fn server_name(&self) -> std::io::Result<ServerName<'static>> {
        ServerName::try_from(self.host.clone()).map_err(std::io::Error::other)
    }
}
