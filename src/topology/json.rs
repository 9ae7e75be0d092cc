//! Names, numbers, addresses and tables, as the broker's lists write them in JSON.

use std::net::{IpAddr, SocketAddr};

use serde_json::Value as Json;

use crate::model::{Name, Value};

pub(super) fn name(value: &Json) -> Option<Name> {
    value.as_str().map(Name::from)
}

/// `None` where JSON does not tell the value: the broker writes void and bytes as text, and lists lose their types.
pub(super) fn scalar(value: &Json) -> Option<Value<'_>> {
    match value {
        Json::Bool(flag) => Some(Value::Bool(*flag)),
        Json::String(text) if text == "undefined" || text.starts_with("Not UTF-8") => None,
        Json::String(text) => Some(Value::Text(text.as_bytes())),
        Json::Number(number) => number.as_i64().map(Value::from).or(number.as_f64().map(Value::Double)),
        _ => None,
    }
}

/// What is no scalar becomes void, which in a binding matches any value.
pub(super) fn table(object: &Json) -> Name {
    let mut encoded = Vec::new();
    for (key, value) in object.as_object().into_iter().flatten() {
        scalar(value).unwrap_or(Value::Void).write_entry(key.as_bytes(), &mut encoded);
    }
    encoded[..].into()
}

/// `rabbitmqctl` writes an address as Erlang has it: four bytes, or eight groups.
fn ip(host: &Json) -> Option<IpAddr> {
    let text = host.as_str().and_then(|text| text.trim_matches(['[', ']']).parse().ok());
    let bytes = || serde_json::from_value::<[u8; 4]>(host.clone()).ok().map(IpAddr::from);
    let groups = || serde_json::from_value::<[u16; 8]>(host.clone()).ok().map(IpAddr::from);
    text.or_else(bytes).or_else(groups).map(|ip: IpAddr| ip.to_canonical())
}

/// Also as tools that rewrite JSON leave it: `5672.0` or `"5672"`.
pub(super) fn whole(value: &Json) -> Option<i64> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (number.fract() == 0.0).then_some(number as i64)
}

pub(super) fn address(row: &Json, host: &str, port: &str) -> Option<SocketAddr> {
    Some(SocketAddr::new(ip(&row[host])?, whole(&row[port])?.try_into().ok()?))
}

/// From `10.0.0.7:51234 -> 10.0.0.1:5672`, which also serves where reverse lookups replace `peer_host`.
pub(super) fn ends(connection_name: &Json) -> Option<(SocketAddr, SocketAddr)> {
    let (client, server) = connection_name.as_str()?.split_once(" -> ")?;
    Some((client.parse().ok()?, server.parse().ok()?))
}

pub(super) fn count(value: &Json) -> Option<u64> {
    whole(value)?.try_into().ok()
}
