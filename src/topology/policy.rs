//! Policies, and which of them hold for a queue or exchange.

use fancy_regex::Regex;
use serde_json::Value as Json;

use super::json::{name, table};
use crate::model::{Name, Table};

#[derive(Clone, Debug)]
pub(crate) struct Policy {
    /// `None` for one that only the broker's engine can read.
    pattern: Option<Regex>,
    applies_to: Name,
    priority: i64,
    definition: Name,
    by_operator: bool,
}

/// The definitions that may be in force: of the operator's policies and of the others. There are several where
/// priorities tie, as the broker then picks any, or a pattern cannot be read.
pub(crate) struct InForce([Vec<Name>; 2]);

/// The broker skips a whole policy for a queue whose type lacks one of its keys (`rabbit_queue_type:is_policy_applicable`).
fn unsupported_keys(kind: &[u8]) -> &'static [&'static str] {
    match kind {
        b"classic" => &[
            "dead-letter-strategy",
            "delivery-limit",
            "initial-cluster-size",
            "max-age",
            "max-in-memory-bytes",
            "max-in-memory-length",
            "stream-max-segment-size-bytes",
            "target-group-size",
        ],
        b"quorum" => &[
            "ha-mode",
            "ha-params",
            "ha-promote-on-failure",
            "ha-promote-on-shutdown",
            "ha-sync-mode",
            "initial-cluster-size",
            "max-age",
            "max-priority",
            "queue-master-locator",
            "queue-mode",
            "stream-max-segment-size-bytes",
        ],
        b"stream" => &[
            "dead-letter-exchange",
            "dead-letter-routing-key",
            "dead-letter-strategy",
            "delivery-limit",
            "expires",
            "ha-mode",
            "ha-params",
            "ha-promote-on-failure",
            "ha-promote-on-shutdown",
            "ha-sync-mode",
            "max-in-memory-bytes",
            "max-in-memory-length",
            "max-length",
            "max-priority",
            "message-ttl",
            "overflow",
            "queue-master-locator",
            "queue-mode",
            "target-group-size",
        ],
        _ => &[],
    }
}

impl Policy {
    pub(super) fn parse(row: &Json, by_operator: bool) -> Policy {
        Policy {
            pattern: row["pattern"].as_str().and_then(|pattern| Regex::new(pattern).ok()),
            applies_to: name(&row["apply-to"]).unwrap_or("all".into()),
            priority: row["priority"].as_i64().unwrap_or(0),
            definition: table(&row["definition"]),
            by_operator,
        }
    }

    /// `None` if that cannot be told.
    fn covers(&self, name: &[u8], kind: &[u8]) -> Option<bool> {
        let applies = match &*self.applies_to {
            b"all" => true,
            b"queues" => kind != b"exchanges",
            other => other.starts_with(kind),
        };
        let is_skipped = unsupported_keys(kind).iter().any(|key| Table(&self.definition).get(key.as_bytes()).is_some());
        Some(applies && !is_skipped && self.pattern.as_ref()?.is_match(str::from_utf8(name).ok()?).ok()?)
    }
}

impl InForce {
    /// `kind` is `exchanges`, or a queue's type.
    pub(crate) fn of(policies: &[Policy], name: &[u8], kind: &[u8]) -> InForce {
        InForce([true, false].map(|by_operator| {
            let own = policies.iter().filter(|policy| policy.by_operator == by_operator);
            let fits: Vec<_> = own.map(|policy| (policy, policy.covers(name, kind))).collect();
            let surely =
                fits.iter().filter(|(_, covers)| *covers == Some(true)).map(|(policy, _)| policy.priority).max();
            let possible =
                fits.iter().filter(|(policy, covers)| *covers != Some(false) && Some(policy.priority) >= surely);
            possible.map(|(policy, _)| policy.definition.clone()).chain(surely.is_none().then(Name::default)).collect()
        }))
    }

    /// Takes the definition that the broker has worked out.
    pub(super) fn exactly(definition: Name) -> InForce {
        InForce([vec![definition], Vec::new()])
    }

    fn tables(&self) -> impl Iterator<Item = Table<'_>> {
        self.0.iter().flatten().map(|definition| Table(definition))
    }

    /// The lowest holds.
    pub(crate) fn limit(&self, key: &str) -> Option<i64> {
        self.tables().filter_map(|table| table.integer(key.as_bytes())).min()
    }

    /// The operator's holds.
    pub(crate) fn text(&self, key: &str) -> Option<&[u8]> {
        self.tables().find_map(|table| table.text(key.as_bytes()))
    }

    pub(crate) fn is_in_doubt(&self, key: &str) -> bool {
        let differ = |pair: &[Name]| Table(&pair[0]).get(key.as_bytes()) != Table(&pair[1]).get(key.as_bytes());
        self.0.iter().any(|possible| possible.windows(2).any(differ))
    }
}
