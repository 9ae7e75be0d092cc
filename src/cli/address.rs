//! URLs as people type them. One may name several hosts: `amqps://user:password@mq1,mq2:5671/vhost`.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use ureq::http::uri::Authority;

use crate::capture::Server;
use crate::model::rabbitmq::{AMQP_PORT, AMQPS_PORT};

/// People type these in a path or a query, where a URL cannot hold them.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// Shorter parts of a path are words such as `v1` or `traces`.
const SHORTEST_TOKEN_IN_PATH: usize = 7;

/// A parsed URL with its credentials. It has no `Debug`, as it holds a password.
pub(super) struct Address {
    /// There is one URL for each host, and none if only a scheme was given.
    pub(super) urls: Vec<Url>,
    pub(super) user: Option<String>,
    pub(super) password: Option<String>,
}

/// The URL of one host, without credentials.
pub(super) struct Url {
    /// The scheme is in lower case.
    pub(super) scheme: String,
    authority: Authority,
    pub(super) path: String,
    /// The query begins with its `?`, or is empty.
    query: String,
}

impl Address {
    pub(super) fn parse(text: &str) -> Option<Address> {
        let (scheme, rest) = text.trim().split_once("://")?;
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        // With a stray `/`, `?` or `#`, part of a password would be taken for the host, which messages show.
        if path.contains('@') {
            return None;
        }
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').map_or((login, None), |(user, password)| (user, Some(password)));
        let hosts = hosts.split(',').map(str::trim).filter(|host| !host.is_empty());
        let urls = hosts.map(|host| Url::new(scheme, host, path)).collect::<Option<Vec<_>>>()?;
        let user = Some(decoded(user)).filter(|user| !user.is_empty());
        (!urls.is_empty() || rest.is_empty()).then(|| Address { urls, user, password: password.map(decoded) })
    }

    pub(super) fn only_url(&self) -> Option<&Url> {
        if let [url] = &self.urls[..] { Some(url) } else { None }
    }
}

impl Url {
    fn new(scheme: &str, host: &str, rest: &str) -> Option<Url> {
        let authority: Authority = host.trim_end_matches(':').parse().ok()?;
        let has_bad_port = authority.port_u16().is_none() && authority.host() != authority.as_str();
        if has_bad_port || authority.host().is_empty() {
            return None;
        }
        let (rest, _fragment) = rest.split_once('#').unwrap_or((rest, ""));
        let (path, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        let [path, query] = [path, query].map(|part| utf8_percent_encode(part, UNSAFE).to_string());
        Some(Url { scheme: scheme.to_ascii_lowercase(), authority, path, query })
    }

    /// Gives the part that may be shown, as paths and queries hold tokens too.
    pub(super) fn origin(&self) -> String {
        format!("{}://{}", self.scheme, self.authority)
    }

    /// An IPv6 address comes without its brackets.
    pub(super) fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    /// Gives the parts of the path and the query that may be tokens.
    pub(super) fn possible_tokens(&self) -> impl Iterator<Item = &str> {
        let values = self
            .query
            .trim_start_matches('?')
            .split('&')
            .map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        self.path.split('/').filter(|part| part.len() >= SHORTEST_TOKEN_IN_PATH).chain(values)
    }

    pub(super) fn whole(&self) -> String {
        format!("{}{}{}", self.origin(), self.path, self.query)
    }

    /// Gives the broker that the URL names, or `None` unless the scheme is `amqp` or `amqps`.
    pub(super) fn broker(&self) -> Option<Server> {
        let (is_tls, usual_port) = match &*self.scheme {
            "amqp" => (false, AMQP_PORT),
            "amqps" => (true, AMQPS_PORT),
            _ => return None,
        };
        let host = self.host().into();
        Some(Server { host, port: self.authority.port_u16().unwrap_or(usual_port), is_tls })
    }
}

/// Reads `host`, `host:port` or a URL, of which nothing else is kept. `is_tls` holds where there is no scheme.
pub(super) fn broker(text: &str, is_tls: bool) -> Option<Server> {
    let scheme = if is_tls { "amqps" } else { "amqp" };
    let url = if text.contains("://") { text.into() } else { format!("{scheme}://{text}") };
    Address::parse(&url)?.only_url()?.broker()
}

pub(super) fn decoded(part: &str) -> String {
    percent_decode_str(part).decode_utf8_lossy().into()
}

/// Reads a variable of the environment. An empty one counts as unset.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Gives the value of an `Authorization` header.
pub(crate) fn basic_authorization(user: &[u8], password: &[u8]) -> String {
    format!("Basic {}", BASE64_STANDARD.encode([user, password].join(&b':')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_type_them() {
        let shown = |text| broker(text, false).map(|remote| (remote.to_string(), remote.is_tls));
        assert_eq!(shown("mq"), Some(("mq:5672".into(), false)));
        assert_eq!(shown("[::1]:7000"), Some(("[::1]:7000".into(), false)));
        assert_eq!(shown("amqps://user:secret@mq.example/vhost"), Some(("mq.example:5671".into(), true)));
        assert_eq!(shown("amqp://user:123/456@mq"), None);
        assert_eq!(shown("http://mq"), None);
        assert_eq!(shown("mq:70000"), None);
        assert_eq!(shown("mq:port"), None);
    }

    #[test]
    fn a_url_may_hold_what_people_do_not_escape() {
        let address = Address::parse(" HTTP://me:p@ss w^rd@mq:15672/my path?a=b c#top\n").unwrap();
        assert_eq!(address.password.as_deref(), Some("p@ss w^rd"));
        assert_eq!(address.urls[0].whole(), "http://mq:15672/my%20path?a=b%20c");
    }
}
