//! The TLS settings for the brokers and collectors that this tool connects to.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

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

    /// Makes a TLS client, which always verifies the server's certificate.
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

    /// Makes an HTTP client. It follows no redirect, so credentials go only where the user sent them.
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
