//! Which broker to publish to, and as whom: a URL, else the settings of Zipkin's RabbitMQ collector.

use std::time::Duration;

use crate::capture::Server;
use crate::cli::address;
use crate::cli::address::{Address, Url, decoded, variable};

/// Where and as whom to log in. It has no `Debug`, as it holds a password.
pub(crate) struct Settings {
    pub(crate) hosts: Vec<Server>,
    pub(crate) user: String,
    pub(crate) password: Option<String>,
    pub(crate) vhost: String,
    pub(crate) connection_timeout: Duration,
}

fn parse(text: &str, origin: &str) -> Result<Address, String> {
    Address::parse(text).ok_or(format!("{origin} should look like amqp://host:5672/vhost, with any login before the host, and its password and the vhost percent-encoded"))
}

impl Settings {
    pub(crate) fn is_tls(&self) -> bool {
        self.hosts[0].is_tls
    }

    pub(crate) fn resolve(flag: &str, url: &str) -> Result<Settings, String> {
        let mut address = parse(url, flag)?;
        let uri = variable("RABBIT_URI").filter(|_| address.urls.is_empty());
        if let Some(uri) = &uri {
            address = parse(uri, "RABBIT_URI")?;
        }
        // As in Zipkin, RABBIT_URI stands alone.
        let setting = |name| variable(name).filter(|_| uri.is_none());
        let uses_tls = setting("RABBIT_USE_SSL").is_some_and(|own| own.eq_ignore_ascii_case("true"));
        let is_tls = uses_tls || url.to_ascii_lowercase().starts_with("amqps");
        let hosts: Option<Vec<Server>> = match (&address.urls[..], setting("RABBIT_ADDRESSES")) {
            ([], None) => {
                return Err(format!("{flag} names no host, and neither RABBIT_URI nor RABBIT_ADDRESSES is set"));
            }
            ([], Some(listed)) => listed.split(',').map(|host| address::broker(host.trim(), is_tls)).collect(),
            (urls, _) => urls.iter().map(Url::broker).collect(),
        };
        let hosts =
            hosts.ok_or("the broker's addresses should look like host or host:port, with commas between them")?;
        if is_tls && hosts.iter().any(|host| !host.is_tls) {
            return Err("TLS is asked for, but the broker's URL begins with amqp://; make it amqps://".into());
        }
        let path = address.urls.first().and_then(|url| url.path.strip_prefix('/')).filter(|path| !path.is_empty());
        let millis = variable("RABBIT_CONNECTION_TIMEOUT").map_or(Ok(10_000), |millis| millis.parse());
        let millis = millis.map_err(|_| "RABBIT_CONNECTION_TIMEOUT should be a number of milliseconds")?;
        Ok(Settings {
            hosts,
            vhost: path.map(decoded).or(setting("RABBIT_VIRTUAL_HOST")).unwrap_or("/".into()),
            user: address.user.or(setting("RABBIT_USER")).unwrap_or("guest".into()),
            password: address.password.or(setting("RABBIT_PASSWORD")),
            connection_timeout: if millis == 0 { Duration::MAX } else { Duration::from_millis(millis) },
        })
    }
}
