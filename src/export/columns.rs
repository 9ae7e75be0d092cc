//! Chosen values of each record. Only the entries that hold them are rendered.

use std::ops::Range;

use super::jsonl::Jsonl;
use super::options::Options;
use super::pick::{Picked, Row, pick_into};
use crate::json::{Put, ToJson};
use crate::model::Record;

pub(crate) struct Columns {
    /// Each path is a record key, which dots and the keys below it may follow.
    pub(crate) paths: Vec<String>,
    jsonl: Jsonl,
    entries: WantedEntries,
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
        row
    }
}
