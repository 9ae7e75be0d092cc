//! Compares the arguments of bindings with headers, and finds those that are worth comparing.

use std::collections::BTreeSet;

use twox_hash::XxHash3_64;

use crate::model::{HashMap, Name, Table, Value};

/// The broker compares values and ignores their wire types.
fn plain(value: Value<'_>) -> Value<'_> {
    match value {
        Value::Integer { value, .. } => Value::from(value),
        Value::Timestamp(seconds) => Value::from(seconds as i64),
        // Adding zero turns -0 into 0, which it equals.
        Value::Float(number) => Value::Double(f64::from(number) + 0.0),
        Value::Double(number) => Value::Double(number + 0.0),
        Value::Bytes(bytes) => Value::Text(bytes),
        other => other,
    }
}

/// Gives the same bytes for all tables that the broker takes as equal.
pub(super) fn canonical(arguments: &Name) -> Name {
    let mut entries: Vec<_> = Table(arguments).collect();
    entries.sort_by_key(|&(name, _)| name);
    let mut bytes = Vec::new();
    for (name, value) in entries {
        plain(value).write_entry(name, &mut bytes);
    }
    if bytes == **arguments { arguments.clone() } else { bytes[..].into() }
}

fn mode(wanted: Table<'_>) -> &[u8] {
    wanted.text(b"x-match").unwrap_or(b"all")
}

fn needs_all(wanted: Table<'_>) -> bool {
    !mode(wanted).starts_with(b"any")
}

fn conditions(wanted: Table<'_>) -> impl Iterator<Item = (&[u8], Value<'_>)> {
    let counts_x = mode(wanted).ends_with(b"-with-x");
    wanted.filter(move |(name, _)| *name != b"x-match" && (counts_x || !name.starts_with(b"x-")))
}

fn headers_match(wanted: Table<'_>, headers: Table<'_>) -> bool {
    let mut results = conditions(wanted)
        .map(|(name, value)| headers.get(name).is_some_and(|own| value == Value::Void || plain(own) == plain(value)));
    if needs_all(wanted) { results.all(|holds| holds) } else { results.any(|holds| holds) }
}

/// This is where arguments with no condition are listed. They match every message.
const ALWAYS: u64 = 0;

/// A condition with a void value asks only that the header is there.
fn hash_of(name: &[u8], value: Value<'_>, scratch: &mut Vec<u8>) -> u64 {
    scratch.clear();
    plain(value).write_entry(name, scratch);
    XxHash3_64::oneshot(scratch)
}

fn hashes_of_conditions(wanted: Table<'_>) -> impl Iterator<Item = u64> {
    let mut scratch = Vec::new();
    conditions(wanted).map(move |(name, value)| hash_of(name, value, &mut scratch))
}

/// The arguments of a headers exchange's bindings, each under a condition that a matching message must meet.
#[derive(Debug, Default)]
pub(super) struct HeaderIndex(HashMap<u64, BTreeSet<Name>>);

impl HeaderIndex {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn insert(&mut self, arguments: &Name) {
        let hashes = hashes_of_conditions(Table(arguments));
        if needs_all(Table(arguments)) {
            // Any one condition would do, and the rarest rules out most.
            let rarest = hashes.min_by_key(|hash| self.0.get(hash).map_or(0, BTreeSet::len));
            self.0.entry(rarest.unwrap_or(ALWAYS)).or_default().insert(arguments.clone());
        } else {
            for hash in hashes {
                self.0.entry(hash).or_default().insert(arguments.clone());
            }
        }
    }

    pub(super) fn remove(&mut self, arguments: &Name) {
        for hash in hashes_of_conditions(Table(arguments)).chain([ALWAYS]) {
            if self.0.get_mut(&hash).is_some_and(|listed| listed.remove(arguments) && listed.is_empty()) {
                self.0.remove(&hash);
            }
        }
    }

    /// Gives the arguments that match, each once.
    pub(super) fn matches(&self, headers: Table<'_>) -> Vec<&Name> {
        let mut scratch = Vec::new();
        let mut hashes = vec![ALWAYS];
        for (name, value) in headers {
            hashes.extend([value, Value::Void].map(|value| hash_of(name, value, &mut scratch)));
        }
        hashes.sort_unstable();
        hashes.dedup();
        let mut found: Vec<&Name> = hashes.iter().filter_map(|hash| self.0.get(hash)).flatten().collect();
        found.sort_unstable();
        found.dedup();
        found.retain(|arguments| headers_match(Table(arguments), headers));
        found
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::model::seeded;

    fn table() -> impl Strategy<Value = Name> {
        let values = vec![
            Value::Void,
            Value::from(1),
            Value::Timestamp(1),
            Value::Float(-0.0),
            Value::Double(0.0),
            Value::Text(b"any"),
            Value::Bytes(b"any"),
            Value::Text(b"any-with-x"),
            Value::Text(b"all-with-x"),
        ];
        vec((select(&["a", "b", "x-c", "x-match"][..]), select(values)), 0..4).prop_map(|entries| {
            let mut bytes = Vec::new();
            for (name, value) in entries {
                value.write_entry(name.as_bytes(), &mut bytes);
            }
            bytes[..].into()
        })
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn the_index_finds_what_a_scan_finds(bound in vec(table(), 0..30), messages in vec(table(), 8)) {
            let mut index = HeaderIndex::default();
            let distinct: BTreeSet<Name> = bound.iter().map(canonical).collect();
            for arguments in &distinct {
                index.insert(arguments);
            }
            for headers in &messages {
                let matching = bound.iter().filter(|arguments| headers_match(Table(arguments), Table(headers)));
                let scanned: BTreeSet<Name> = matching.map(canonical).collect();
                prop_assert_eq!(index.matches(Table(headers)), Vec::from_iter(&scanned));
            }
            for arguments in &distinct {
                index.remove(arguments);
            }
            prop_assert_eq!(index.len(), 0);
        }
    }
}
