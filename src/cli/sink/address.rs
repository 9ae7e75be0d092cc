//! The URL of a sink, which may name several hosts: `amqps://user:password@mq1,mq2:5671/vhost`.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::cli::server::parse_url;

/// No `Debug`, as it holds a password.
pub(super) struct Address {
    /// One for each host, without credentials. Empty if the URL is only a scheme.
    pub(super) urls: Vec<Url>,
    pub(super) user: Option<String>,
    pub(super) password: Option<String>,
}

pub(super) fn decoded(part: &str) -> String {
    percent_decode_str(part).decode_utf8_lossy().into()
}

impl Address {
    pub(super) fn parse(text: &str) -> Option<Address> {
        let (scheme, rest) = text.split_once("://")?;
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').map_or((login, None), |(user, password)| (user, Some(password)));
        let hosts = hosts.split(',').map(str::trim).filter(|host| !host.is_empty());
        let urls = hosts.map(|host| parse_url(&format!("{scheme}://{host}{path}"))).collect::<Option<Vec<_>>>()?;
        let user = Some(decoded(user)).filter(|user| !user.is_empty());
        (!urls.is_empty() || rest.is_empty()).then(|| Address { urls, user, password: password.map(decoded) })
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
