//! Picks the proxy for a URL from the environment, by curl's rules.

use std::net::IpAddr;

use ipnet::IpNet;
use ureq::{Proxy, ProxyProtocol};

use super::address::{Url, variable};

/// The error names the variable and not its value, which may hold a password.
pub(super) fn proxy_for(url: &Url) -> Result<Option<Proxy>, String> {
    // A CGI program gets `HTTP_PROXY` from a header of the request, so curl does not read it.
    let own: &[&str] = if url.scheme == "https" { &["https_proxy", "HTTPS_PROXY"] } else { &["http_proxy"] };
    let mut names = own.iter().chain(&["all_proxy", "ALL_PROXY"]);
    let Some((name, value)) = names.find_map(|name| Some((name, variable(name)?))) else { return Ok(None) };
    if variable("no_proxy").or_else(|| variable("NO_PROXY")).is_some_and(|list| is_exempt(url.host(), &list)) {
        return Ok(None);
    }
    match Proxy::new(value.trim()) {
        Ok(proxy) if matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => Ok(Some(proxy)),
        _ => Err(format!("{name} should look like http://host:3128; to go without it, list the host in no_proxy")),
    }
}

/// No name is resolved, so a network matches only a host that is written as an address.
fn is_exempt(host: &str, list: &str) -> bool {
    let address = host.parse::<IpAddr>();
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    let matches = |entry: &str| match address {
        Ok(address) => {
            entry.trim_matches(['[', ']']).parse() == Ok(address)
                || entry.parse::<IpNet>().is_ok_and(|network| network.contains(&address))
        }
        Err(_) => {
            let domain = entry.trim_matches('.').to_ascii_lowercase();
            host.strip_suffix(&domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        }
    };
    list.trim() == "*" || list.split([',', ' ', '\t']).filter(|entry| !entry.is_empty()).any(matches)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_lists_hosts_domains_and_networks() {
        let list = "mq, .Example.com,10.0.0.0/8 ::1,fd00::/8,,2.1";
        for host in ["mq", "MQ.", "example.com", "a.b.example.com", "10.2.3.4", "::1", "fd00::7"] {
            assert!(is_exempt(host, list), "{host}");
        }
        for host in ["rabbitmq", "badexample.com", "11.0.0.1", "192.0.2.1", "::2", "localhost"] {
            assert!(!is_exempt(host, list), "{host}");
            assert!(is_exempt(host, "*"));
        }
    }
}
