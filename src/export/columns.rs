//! Chosen values of each record. Only the entries that hold them are rendered.

use std::ops::Range;

use super::jsonl::Jsonl;
use super::options::Options;
use super::pick::{Picked, Row, pick_into};
use crate::json::{Put, ToJson};
use crate::model::Record;

pub(crate) struct Columns {
    /// Keys, or keys with dots and what to follow below them.
    pub(crate) paths: Vec<String>,
    jsonl: Jsonl,
    entries: Entries,
}

/// Takes a record's entries, and renders those that a path begins with.
#[derive(Default)]
struct Entries {
    wanted: Vec<Entry>,
    /// A bit for each length of a wanted key, which turns most others away at once.
    lengths: u64,
    json: Vec<u8>,
}

struct Entry {
    key: String,
    /// The places of its paths.
    columns: Vec<usize>,
    /// Empty if the record lacks it.
    value: Range<usize>,
}

fn length_bit(key: &str) -> u64 {
    1 << (key.len() % 64)
}

impl Put for Entries {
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
        let mut entries = Entries::default();
        for (place, key) in paths.iter().filter_map(|path| path.split('.').next()).enumerate() {
            entries.lengths |= length_bit(key);
            match entries.wanted.iter_mut().find(|entry| entry.key == key) {
                Some(entry) => entry.columns.push(place),
                None => entries.wanted.push(Entry { key: key.into(), columns: vec![place], value: 0..0 }),
            }
        }
        Columns { paths, jsonl: Jsonl::new(options), entries }
    }

    pub(crate) fn of(&mut self, record: &Record) -> Row<'_> {
        self.entries.json.clear();
        self.entries.wanted.iter_mut().for_each(|entry| entry.value = 0..0);
        self.jsonl.put(record, &mut self.entries);
        let json = simdutf8::basic::from_utf8(&self.entries.json).unwrap_or_default();
        let mut row = Row::from_elem(Picked::NULL, self.paths.len());
        for Entry { key, columns, value } in &self.entries.wanted {
            let Some(value) = json.get(value.clone()).filter(|value| !value.is_empty()) else { continue };
            let below = |&place: &usize| Some((self.paths[place].get(key.len() + 1..)?, place));
            columns.iter().filter(|place| below(place).is_none()).for_each(|&place| row[place] = Picked(value));
            pick_into(value, columns.iter().filter_map(below), &mut row);
        }
        row
    }
}
