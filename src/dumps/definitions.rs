//! Exchanges, queues, bindings and policies, as the broker exports them.

use regex::bytes::Regex;
use serde_json::Value as Json;

use super::name;
use crate::amqp::v091::{Table, Value};
use crate::base::Name;

/// In all of these, a vhost of `None` is that of a one-vhost export, which does not name it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Definitions {
    pub(crate) cluster: Option<Name>,
    pub(crate) exchanges: Vec<Declaration>,
    pub(crate) queues: Vec<Declaration>,
    pub(crate) bindings: Vec<(Option<Name>, Binding)>,
    pub(crate) policies: Vec<(Option<Name>, Policy)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Declaration {
    pub(crate) vhost: Option<Name>,
    pub(crate) name: Name,
    pub(crate) kind: Name,
    /// An encoded field table, as on the wire.
    pub(crate) arguments: Name,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Binding {
    pub(crate) source: Name,
    pub(crate) destination: Name,
    pub(crate) to_exchange: bool,
    pub(crate) key: Name,
    pub(crate) arguments: Name,
}

#[derive(Clone, Debug)]
pub(crate) struct Policy {
    /// `None` for one with look-around, which the broker has and this engine lacks.
    pattern: Option<Regex>,
    applies_to: Name,
    pub(crate) priority: i64,
    definition: Name,
}

impl Policy {
    /// `kind` is `exchanges`, or a queue's type.
    pub(crate) fn covers(&self, name: &[u8], kind: &[u8]) -> bool {
        let applies = match &*self.applies_to {
            b"all" => true,
            b"queues" => kind != b"exchanges",
            other => other.starts_with(kind),
        };
        applies && self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(name))
    }

    /// Whether it may cover less than [`Policy::covers`] says.
    pub(crate) fn is_vague(&self) -> bool {
        self.pattern.is_none()
    }

    pub(crate) fn definition(&self) -> Table<'_> {
        Table(&self.definition)
    }
}

/// Only scalars: no argument that routing or queue order depends on is anything else.
fn table(object: &Json) -> Name {
    let mut encoded = Vec::new();
    for (key, value) in object.as_object().into_iter().flatten() {
        let value = match value {
            Json::Bool(flag) => Value::Bool(*flag),
            Json::String(text) => Value::Text(text.as_bytes()),
            Json::Number(number) => number.as_i64().map_or(Value::Double(number.as_f64().unwrap_or(0.0)), Value::from),
            _ => Value::Table(Table::default()),
        };
        value.write_entry(key.as_bytes(), &mut encoded);
    }
    encoded[..].into()
}

impl Definitions {
    pub(super) fn parse(document: &Json) -> Result<Definitions, String> {
        if !["queues", "exchanges", "bindings"].iter().all(|key| document[key].is_array()) {
            return Err("it lacks the lists of queues, exchanges and bindings that /api/definitions gives".into());
        }
        let list = |key: &str| document[key].as_array().into_iter().flatten();
        let declaration = |row: &Json| {
            let (vhost, kind) = (name(&row["vhost"]), name(&row["type"]).unwrap_or_default());
            Some(Declaration { vhost, name: name(&row["name"])?, kind, arguments: table(&row["arguments"]) })
        };
        let binding = |row: &Json| {
            let binding = Binding {
                source: name(&row["source"])?,
                destination: name(&row["destination"])?,
                to_exchange: row["destination_type"] == "exchange",
                key: name(&row["routing_key"])?,
                arguments: table(&row["arguments"]),
            };
            Some((name(&row["vhost"]), binding))
        };
        let cluster = list("global_parameters").find(|parameter| parameter["name"] == "cluster_name");
        let incomplete = |what: &str| format!("one of its {what} lacks a name, source, destination or routing key");
        Ok(Definitions {
            cluster: cluster.and_then(|parameter| name(&parameter["value"])),
            exchanges: list("exchanges").map(declaration).collect::<Option<_>>().ok_or(incomplete("exchanges"))?,
            queues: list("queues").map(declaration).collect::<Option<_>>().ok_or(incomplete("queues"))?,
            bindings: list("bindings").map(binding).collect::<Option<_>>().ok_or(incomplete("bindings"))?,
            policies: list("policies").map(|row| (name(&row["vhost"]), policy(row))).collect(),
        })
    }
}

fn policy(row: &Json) -> Policy {
    let pattern = row["pattern"].as_str().and_then(|pattern| Regex::new(pattern).ok());
    Policy {
        pattern,
        applies_to: name(&row["apply-to"]).unwrap_or("all".into()),
        priority: row["priority"].as_i64().unwrap_or(0),
        definition: table(&row["definition"]),
    }
}
