//! Makes the lists of a snapshot from the management API. Only the keys named here are kept, as definitions also hold
//! password hashes and the URIs of upstreams.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::cli::management;
use crate::cli::tls_files::TlsFiles;
use crate::model::rabbitmq::AMQP_PORT;
use crate::topology::{ListError, Lists, Topic};

const CONNECTION: &[&str] = &[
    "name",
    "user",
    "vhost",
    "node",
    "host",
    "port",
    "peer_host",
    "peer_port",
    "connected_at",
    "ssl",
    "user_provided_name",
    "client_properties",
];
const CONSUMER: &[&str] = &["queue", "consumer_tag", "ack_required", "prefetch_count", "channel_details"];
const QUEUE: &[&str] = &[
    "vhost",
    "name",
    "type",
    "durable",
    "auto_delete",
    "exclusive",
    "arguments",
    "messages_ready",
    "messages_unacknowledged",
    "consumers",
];
const EXCHANGE: &[&str] = &["vhost", "name", "type", "auto_delete", "arguments"];
const BINDING: &[&str] = &["vhost", "source", "destination", "destination_type", "routing_key", "arguments"];
const POLICY: &[&str] = &["vhost", "name", "pattern", "apply-to", "priority", "definition"];

fn rows(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn only<'a>(rows: impl Iterator<Item = &'a Value>, keys: &[&str]) -> Value {
    let kept = |row: &Value| keys.iter().filter_map(|&key| Some((key, row.get(key)?.clone()))).collect::<Value>();
    rows.map(kept).collect()
}

fn definitions(export: &Value) -> Value {
    let by_operator = rows(&export["parameters"]).filter(|row| row["component"] == "operator_policy");
    let cluster_name = rows(&export["global_parameters"]).filter(|row| row["name"] == "cluster_name");
    let vhost = |row: &Value| json!({"name": row["name"], "metadata": {"default_queue_type": row["metadata"]["default_queue_type"]}});
    json!({
        "exchanges": only(rows(&export["exchanges"]), EXCHANGE),
        "bindings": only(rows(&export["bindings"]), BINDING),
        "policies": only(rows(&export["policies"]), POLICY),
        "parameters": only(by_operator, &["component", "vhost", "value"]),
        "global_parameters": only(cluster_name, &["name", "value"]),
        "vhosts": rows(&export["vhosts"]).map(vhost).collect::<Value>(),
    })
}

pub(super) fn lists(url: &str, tls: &TlsFiles) -> Result<Value, ListError> {
    let mut lists = json!({});
    let remarks = management::fetch(url, tls, |topic, bytes, origin| {
        // That names what is wrong with an answer.
        Lists::default().add(topic, bytes, origin)?;
        let answer: Value = serde_json::from_slice(bytes).map_err(|_| "it is not one JSON document")?;
        match topic {
            Topic::Connections => {
                lists["connections"] = only(rows(&answer), CONNECTION);
                for row in lists["connections"].as_array_mut().into_iter().flatten() {
                    let properties = &row["client_properties"];
                    row["client_properties"] = json!({"product": properties["product"], "version": properties["version"], "connection_name": properties["connection_name"]});
                }
            }
            Topic::Consumers => lists["consumers"] = only(rows(&answer), CONSUMER),
            Topic::Queues => lists["queues"] = only(rows(&answer), QUEUE),
            Topic::Definitions => {
                lists["definitions"] = definitions(&answer);
                if lists["queues"].is_null() {
                    lists["queues"] = only(rows(&answer["queues"]), QUEUE);
                }
            }
            Topic::Bindings => {
                lists["definitions"]["bindings"] = only(rows(&answer).filter(|row| row["source"] != ""), BINDING);
                lists["definitions"]["has_all_bindings"] = true.into();
            }
        }
        Ok(())
    })?;
    let ports = rows(&lists["connections"]).filter_map(|row| row["port"].as_u64()).chain([AMQP_PORT.into()]);
    lists["ports"] = json!(ports.collect::<BTreeSet<_>>());
    lists["remarks"] = json!(remarks);
    Ok(lists)
}
