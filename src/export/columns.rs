//! Chosen values of each record. Only the entries that hold them are rendered.

use std::ops::Range;

use serde_json::Value;

use super::jsonl::Jsonl;
use super::options::Options;
use super::pick::{Picked, Row, pick, pick_into};
use crate::json::{Put, ToJson};
use crate::model::{Body, Record};

pub(crate) struct Columns {
    /// Each path is a record key, which dots and the keys below it may follow.
    pub(crate) paths: Vec<String>,
    jsonl: Jsonl,
    entries: WantedEntries,
    /// These columns are fields of the body, and the text has their values in the latest record.
    body_columns: Vec<usize>,
    body_values: Vec<String>,
}

/// Gives the path within the body, if a key names a field of it.
pub(crate) fn body_path(key: &str) -> Option<&str> {
    key.strip_prefix("body.")
}

/// Takes a record's entries, and renders those that a path begins with.
#[derive(Default)]
struct WantedEntries {
    wanted: Vec<Entry>,
    /// One bit is set for each length of a wanted key, which turns most other keys away at once.
    lengths: u64,
    json: Vec<u8>,
}

struct Entry {
    key: String,
    /// The paths of these columns begin with the key.
    columns: Vec<usize>,
    /// The value's JSON lies in this range, which is empty if the record lacks the key.
    value: Range<usize>,
}

fn length_bit(key: &str) -> u64 {
    1 << (key.len() % 64)
}

impl Put for WantedEntries {
    #[inline(always)]
    fn put(&mut self, key: &str, value: impl ToJson) -> &mut Self {
        if self.lengths & length_bit(key) != 0
            && let Some(entry) = self.wanted.iter_mut().find(|entry| entry.key == key)
        {
            let start = self.json.len();
            value.write(&mut self.json);
            entry.value = start..self.json.len();
        }
        self
    }
}

impl Columns {
    pub(crate) fn new(paths: Vec<String>, options: &Options) -> Columns {
        let mut entries = WantedEntries::default();
        let body_columns: Vec<usize> = (0..paths.len()).filter(|&place| body_path(&paths[place]).is_some()).collect();
        let keys = paths.iter().filter_map(|path| path.split('.').next()).enumerate();
        for (place, key) in keys.filter(|(place, _)| !body_columns.contains(place)) {
            entries.lengths |= length_bit(key);
            match entries.wanted.iter_mut().find(|entry| entry.key == key) {
                Some(entry) => entry.columns.push(place),
                None => entries.wanted.push(Entry { key: key.into(), columns: vec![place], value: 0..0 }),
            }
        }
        Columns { paths, jsonl: Jsonl::new(options), entries, body_columns, body_values: Vec::new() }
    }

    /// Picks the fields of the body. Its JSON may have any layout, so each value is written anew.
    fn pick_from_body(&mut self, record: &Record) {
        let body = match record.message().map(|message| message.body(usize::MAX)) {
            Some((Body::Text(text), _)) => text.trim_start_matches('\u{feff}').trim_start(),
            _ => "",
        };
        let values = pick(body, self.body_columns.iter().filter_map(|&place| body_path(&self.paths[place])));
        let compact = |value: Picked<'_>| serde_json::from_str::<Value>(value.0).unwrap_or_default().to_string();
        self.body_values = values.into_iter().map(compact).collect();
    }

    pub(crate) fn of(&mut self, record: &Record) -> Row<'_> {
        if !self.body_columns.is_empty() {
            self.pick_from_body(record);
        }
        self.entries.json.clear();
        for entry in &mut self.entries.wanted {
            entry.value = 0..0;
        }
        self.jsonl.put(record, &mut self.entries);
        let json = simdutf8::basic::from_utf8(&self.entries.json).unwrap_or_default();
        let mut row = Row::from_elem(Picked::NULL, self.paths.len());
        for Entry { key, columns, value } in &self.entries.wanted {
            let Some(value) = json.get(value.clone()).filter(|value| !value.is_empty()) else { continue };
            let below = |&place: &usize| Some((self.paths[place].get(key.len() + 1..)?, place));
            for &place in columns.iter().filter(|place| below(place).is_none()) {
                row[place] = Picked(value);
            }
            pick_into(value, columns.iter().filter_map(below), &mut row);
        }
        for (&place, value) in self.body_columns.iter().zip(&self.body_values) {
            row[place] = Picked(value);
        }
        row
    }
}
