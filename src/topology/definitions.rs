//! Exchanges, queues, bindings and policies, as the broker exports them.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::json::{name, scalar, table};
use super::policy::Policy;
use crate::model::Name;

/// In all of these, a vhost of `None` is that of a one-vhost export that does not name it, as before RabbitMQ 4.
#[derive(Clone, Debug, Default)]
pub(crate) struct Definitions {
    pub(crate) cluster: Option<Name>,
    pub(crate) exchanges: Vec<Defined>,
    pub(crate) queues: Vec<Defined>,
    pub(crate) bindings: Vec<(Option<Name>, Binding)>,
    pub(crate) policies: Vec<(Option<Name>, Policy)>,
    /// The type of a queue that is declared without one.
    pub(crate) default_queue_types: Vec<(Option<Name>, Name)>,
    /// An export leaves out exclusive queues and their bindings; the management API's list of bindings does not.
    pub(crate) has_all_bindings: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Defined {
    pub(crate) vhost: Option<Name>,
    pub(crate) name: Name,
    pub(crate) kind: Name,
    pub(crate) auto_delete: bool,
    /// An encoded field table, as on the wire.
    pub(crate) arguments: Name,
    pub(super) is_durable: bool,
    pub(super) is_exclusive: bool,
    /// The node has said that these settings of its policies hold for the queue. They are a table too.
    pub(super) effective_policy: Option<Name>,
}

/// Bindings are ordered by their source first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Binding {
    pub(crate) source: Name,
    pub(crate) destination: Name,
    pub(crate) to_exchange: bool,
    pub(crate) key: Name,
    pub(crate) arguments: Name,
    /// JSON has kept only the name of one of its arguments.
    pub(crate) is_vague: bool,
}

fn binding(row: &Json) -> Option<Binding> {
    Some(Binding {
        source: name(&row["source"])?,
        destination: name(&row["destination"])?,
        to_exchange: row["destination_type"] == "exchange",
        key: name(&row["routing_key"])?,
        arguments: table(&row["arguments"]),
        is_vague: row["arguments"].as_object().is_some_and(|all| all.values().any(|value| scalar(value).is_none())),
    })
}

impl Definitions {
    pub(super) fn parse(document: &Json) -> Result<Definitions, String> {
        if !["queues", "exchanges", "bindings"].iter().all(|key| document[key].is_array()) {
            return Err("it lacks the lists of queues, exchanges and bindings that /api/definitions gives".into());
        }
        Definitions::parse_with_queues(document, &document["queues"])
    }

    /// A snapshot has its queues beside the other definitions.
    pub(super) fn parse_with_queues(document: &Json, queues: &Json) -> Result<Definitions, String> {
        let queues = queues.as_array().into_iter().flatten();
        let list = |key: &str| document[key].as_array().into_iter().flatten();
        let vhost = |row: &Json| name(&row["vhost"]).or(name(&document["original_vhost_name"]));
        let declaration = |row: &Json| {
            let kind = name(&row["type"]).unwrap_or_default();
            Some(Defined {
                vhost: vhost(row),
                name: name(&row["name"])?,
                kind,
                auto_delete: row["auto_delete"] == true,
                arguments: table(&row["arguments"]),
                is_durable: row["durable"] != false,
                is_exclusive: row["exclusive"] == true,
                effective_policy: row.get("effective_policy_definition").map(table),
            })
        };
        let policies = list("policies").map(|row| (vhost(row), Policy::parse(row, false)));
        let by_operator = list("parameters").filter(|row| row["component"] == "operator_policy");
        let vhosts = list("vhosts").map(|row| (name(&row["name"]), row)).chain([(vhost(document), document)]);
        let default_type = |(vhost, row): (_, &Json)| Some((vhost, name(&row["metadata"]["default_queue_type"])?));
        let cluster = list("global_parameters").find(|parameter| parameter["name"] == "cluster_name");
        let incomplete = |what: &str| format!("one of its {what} lacks a name, source, destination or routing key");
        let bindings = list("bindings").map(|row| Some((vhost(row), binding(row)?)));
        Ok(Definitions {
            cluster: cluster.and_then(|parameter| name(&parameter["value"])),
            exchanges: list("exchanges").map(declaration).collect::<Option<_>>().ok_or(incomplete("exchanges"))?,
            queues: queues.map(declaration).collect::<Option<_>>().ok_or(incomplete("queues"))?,
            bindings: bindings.collect::<Option<_>>().ok_or(incomplete("bindings"))?,
            policies: policies.chain(by_operator.map(|row| (vhost(row), Policy::parse(&row["value"], true)))).collect(),
            default_queue_types: vhosts.filter_map(default_type).collect(),
            has_all_bindings: document["has_all_bindings"] == true,
        })
    }

    /// Splits them, and leaves out what names no vhost.
    pub(super) fn by_vhost(self) -> BTreeMap<Name, Definitions> {
        let Definitions { cluster, exchanges, queues, bindings, policies, default_queue_types, has_all_bindings } =
            self;
        let mut all = BTreeMap::new();
        let mut add = |vhost: Option<Name>, put: &dyn Fn(&mut Definitions)| {
            if let Some(vhost) = vhost {
                let empty = || Definitions { cluster: cluster.clone(), has_all_bindings, ..Definitions::default() };
                put(all.entry(vhost).or_insert_with(empty));
            }
        };
        for exchange in exchanges {
            add(exchange.vhost.clone(), &|own| own.exchanges.push(exchange.clone()));
        }
        for queue in queues {
            add(queue.vhost.clone(), &|own| own.queues.push(queue.clone()));
        }
        for binding in bindings {
            add(binding.0.clone(), &|own| own.bindings.push(binding.clone()));
        }
        for policy in policies {
            add(policy.0.clone(), &|own| own.policies.push(policy.clone()));
        }
        for default in default_queue_types {
            add(default.0.clone(), &|own| own.default_queue_types.push(default.clone()));
        }
        all
    }

    /// From `/api/bindings`, which also lists those of the default exchange.
    pub(super) fn replace_bindings(&mut self, rows: &[&Json]) {
        let listed = rows.iter().filter_map(|row| Some((name(&row["vhost"]), binding(row)?)));
        self.bindings = listed.filter(|(_, binding)| !binding.source.is_empty()).collect();
        self.has_all_bindings = true;
    }
}
