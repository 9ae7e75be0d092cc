//! Flag values as people type them.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

use ipnet::IpNet;
use jiff::tz::TimeZone;

use crate::filter::When;
use crate::model::{Limits, Nanos, Outcome, byte_count, payload_size};

pub(super) fn payload_bytes(text: &str) -> Result<usize, &'static str> {
    payload_size(text).ok_or("give a number of bytes, or `all`")
}

pub(super) fn memory(text: &str) -> Result<usize, &'static str> {
    byte_count(text)
        .filter(|&bytes| bytes >= Limits::LEAST_MEMORY)
        .ok_or("give a size of 16M or more, such as 512M or 2G")
}

pub(super) fn network(text: &str) -> Result<IpNet, &'static str> {
    let address = text.parse::<IpAddr>().map(|ip| ip.to_canonical().into());
    address.or(text.parse()).map_err(|_| "give an address or a network, such as 10.0.0.7 or 10.0.0.0/24")
}

pub(super) fn outcome(text: &str) -> Result<Outcome, String> {
    let found = Outcome::ALL.into_iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
    found
        .map(|(outcome, _)| outcome)
        .ok_or_else(|| format!("give one of {}", Outcome::ALL.map(|(_, name)| name).join(", ")))
}

pub(super) fn when(text: &str) -> Result<When, &'static str> {
    let text = text.trim();
    let civil = || text.parse().ok().map(When::Local);
    let time_of_day = || text.parse().or(format!("0{text}").parse()).ok().map(When::TimeOfDay);
    let instant = text.parse::<jiff::Timestamp>().ok();
    instant
        .map(|time| When::At(time.into()))
        .or_else(civil)
        .or_else(time_of_day)
        .ok_or("give a time such as 16:40, 2026-12-25 16:40:13 or 2026-12-25T17:40:13+01:00")
}

pub(super) fn time_zone(text: &str) -> Result<TimeZone, &'static str> {
    let zone = match text.trim() {
        name if name.eq_ignore_ascii_case("local") => TimeZone::try_system(),
        name if name.eq_ignore_ascii_case("utc") => Ok(TimeZone::UTC),
        name => jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name),
    };
    zone.map_err(|_| "give `local`, an offset such as +02:00, or a zone that this machine knows, such as Europe/Berlin")
}

pub(super) fn interval(text: &str) -> Result<Nanos, &'static str> {
    let span = crate::model::duration(text)?;
    let nanos = Nanos::try_from(span.as_nanos()).ok().filter(|_| span.as_secs() > 0 && span.subsec_nanos() == 0);
    nanos.ok_or("give a whole number of seconds, such as 10s, 1m or 1h")
}

pub(super) fn listening_address(text: &str) -> Result<SocketAddr, &'static str> {
    let local = text.trim_start_matches(':').parse().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    local.ok().or_else(|| text.to_socket_addrs().ok()?.next()).ok_or("give a port such as 9464, or host:port")
}
