//! A broker or collector that this tool connects to, and the TLS settings for it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;
use url::{Host, Url};

use crate::capture::Server;
use crate::model::rabbitmq::{AMQP_PORT, AMQPS_PORT};

/// Refuses an `@` after the host: a password with a stray `/`, `?` or `#` would be taken for the host and port,
/// which messages show.
pub(crate) fn parse_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| !url[url::Position::BeforePath..].contains('@'))
}

/// The value of an `Authorization` header.
pub(crate) fn basic_authorization(user: &[u8], password: &[u8]) -> String {
    format!("Basic {}", BASE64_STANDARD.encode([user, password].join(&b':')))
}

impl Server {
    /// From `host`, `host:port` or an `amqp://` or `amqps://` URL, of which nothing else is kept.
    pub(crate) fn parse(text: &str, is_tls: bool) -> Option<Server> {
        let scheme = if is_tls { "amqps" } else { "amqp" };
        let url = parse_url(&if text.contains("://") { text.into() } else { format!("{scheme}://{text}") })?;
        let is_tls = match url.scheme() {
            "amqp" => false,
            "amqps" => true,
            _ => return None,
        };
        let host = match url.host()? {
            Host::Ipv6(address) => address.to_string(),
            other => other.to_string(),
        };
        Some(Server { host, port: url.port().unwrap_or(if is_tls { AMQPS_PORT } else { AMQP_PORT }), is_tls })
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "TLS to an upstream, a sink or the management API")]
pub(crate) struct TlsFiles {
    /// Trust these PEM certificates in place of the system's
    #[arg(long, value_name = "FILE")]
    pub(crate) ca_file: Option<PathBuf>,
    /// Present this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "key_file")]
    pub(crate) cert_file: Option<PathBuf>,
    /// The PEM key of --cert-file
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    pub(crate) key_file: Option<PathBuf>,
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match all {
        Ok(all) if all.is_empty() => Err(format!("{} holds no PEM certificate", path.display())),
        all => all.map_err(|error| format!("cannot read {}: {error}", path.display())),
    }
}

impl TlsFiles {
    fn roots(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        self.ca_file.as_deref().map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), certificates)
    }

    /// The server's certificate is always verified.
    pub(crate) fn connector(&self) -> Result<TlsConnector, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.roots()?);
        let builder = ClientConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
        let builder = builder.with_root_certificates(roots);
        let config = match self.cert_file.as_ref().zip(self.key_file.as_ref()) {
            None => builder.with_no_client_auth(),
            Some((chain, key_file)) => {
                let key = PrivateKeyDer::from_pem_file(key_file).map_err(|error| unusable(key_file, error))?;
                builder.with_client_auth_cert(certificates(chain)?, key).map_err(|error| unusable(key_file, error))?
            }
        };
        Ok(Arc::new(config).into())
    }

    /// It follows no redirect, so credentials go only where the user sent them.
    pub(crate) fn http_agent(&self, timeout: Duration) -> Result<ureq::Agent, String> {
        let convert = |all: Vec<CertificateDer<'_>>| -> Vec<_> {
            all.iter().map(|der| ureq::tls::Certificate::from_der(der).to_owned()).collect()
        };
        let mut tls = ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(provider());
        if let Some((chain, key_file)) = self.cert_file.as_ref().zip(self.key_file.as_ref()) {
            let pem = std::fs::read(key_file).map_err(|error| unusable(key_file, error))?;
            let key = ureq::tls::PrivateKey::from_pem(&pem).map_err(|error| unusable(key_file, error))?;
            tls = tls.client_cert(Some(ureq::tls::ClientCert::new_with_certs(&convert(certificates(chain)?), key)));
        }
        let tls = tls.root_certs(convert(self.roots()?).into()).build();
        Ok(ureq::Agent::config_builder()
            .tls_config(tls)
            .timeout_global(Some(timeout))
            .max_redirects(0)
            .build()
            .new_agent())
    }
}

fn unusable(file: &Path, cause: impl std::fmt::Display) -> String {
    format!("cannot use {}: {cause}", file.display())
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange; the provider that has builds a large C library")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

#[cfg(test)]
mod tests {
    use super::Server;

    #[test]
    fn addresses_are_read_as_people_type_them() {
        let shown = |text| Server::parse(text, false).map(|remote| (remote.to_string(), remote.is_tls));
        assert_eq!(shown("mq"), Some(("mq:5672".into(), false)));
        assert_eq!(shown("[::1]:7000"), Some(("[::1]:7000".into(), false)));
        assert_eq!(shown("amqps://user:secret@mq.example/vhost"), Some(("mq.example:5671".into(), true)));
        assert_eq!(shown("amqp://user:123/456@mq"), None);
        assert_eq!(shown("http://mq"), None);
    }
}
