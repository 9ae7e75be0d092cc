//! Chosen values of each record. Only the entries that hold them are rendered.

use std::ops::Range;

use super::jsonl::Jsonl;
use super::options::Options;
use super::pick::{Picked, Row, pick, pick_into};
use crate::json::{Members, Put, ToJson, Whole};
use crate::model::{Body, Record};

const SLOTS: usize = 256;

pub(crate) struct Columns {
    /// Each path is a record key, which dots and the keys below it may follow.
    pub(crate) paths: Vec<String>,
    jsonl: Jsonl,
    keys: Keys,
    cells: Cells,
    /// These columns are fields of the body, and the text has their values in the latest record.
    body_columns: Vec<usize>,
    body_values: Vec<String>,
}

/// Gives the path within the body, if a key names a field of it.
pub(crate) fn body_path(key: &str) -> Option<&str> {
    key.strip_prefix("body.")
}

/// The keys that are wanted of one object.
struct Keys {
    wanted: Vec<Key>,
    /// For each slot, no key before this place is in it. So most keys are found, or turned away, without a search.
    first: [usize; SLOTS],
}

struct Key {
    name: String,
    /// These columns have its whole value.
    columns: Vec<usize>,
    /// These columns have what is left of their path within its value.
    paths_below: Vec<(String, usize)>,
    keys_below: Option<Box<Keys>>,
}

/// As the keys of a record are constants, so are their slots.
#[inline(always)]
fn slot(key: &str) -> usize {
    let byte = |byte: Option<&u8>| usize::from(byte.copied().unwrap_or(0));
    (key.len() * 31 + byte(key.as_bytes().first()) * 7 + byte(key.as_bytes().last())) % SLOTS
}

impl Keys {
    /// Only an object at the top of a record hands over its members. Deeper ones are read from their JSON.
    fn new<'a>(paths: impl Iterator<Item = (&'a str, usize)>, is_top: bool) -> Keys {
        let mut wanted: Vec<Key> = Vec::new();
        for (path, column) in paths {
            let (name, below) = path.split_once('.').map_or((path, None), |(name, below)| (name, Some(below)));
            let place = wanted.iter().position(|key| key.name == name).unwrap_or(wanted.len());
            if place == wanted.len() {
                wanted.push(Key { name: name.into(), columns: Vec::new(), paths_below: Vec::new(), keys_below: None });
            }
            match below {
                Some(below) => wanted[place].paths_below.push((below.into(), column)),
                None => wanted[place].columns.push(column),
            }
        }
        let mut first = [wanted.len(); SLOTS];
        for (place, key) in wanted.iter_mut().enumerate().rev() {
            first[slot(&key.name)] = place;
            if is_top && !key.paths_below.is_empty() {
                key.keys_below = Some(Box::new(Keys::new(key.paths(), false)));
            }
        }
        Keys { wanted, first }
    }

    #[inline(always)]
    fn find(&self, name: &str) -> Option<&Key> {
        self.wanted.get(self.first[slot(name)]..)?.iter().find(|key| key.name == name)
    }
}

impl Key {
    fn paths(&self) -> impl Iterator<Item = (&str, usize)> {
        self.paths_below.iter().map(|(path, column)| (&**path, *column))
    }
}

/// The values of the latest record.
#[derive(Default)]
struct Cells {
    by_column: Vec<Cell>,
    bytes: Vec<u8>,
}

/// The ranges are of [`Cells::bytes`].
#[derive(Clone)]
enum Cell {
    Null,
    Json(Range<usize>),
    Text(Range<usize>),
}

impl Cells {
    fn fill(&mut self, columns: &[usize], value: &impl ToJson) {
        let start = self.bytes.len();
        let cell = if let Some(text) = value.as_text() {
            self.bytes.extend_from_slice(text.as_bytes());
            Cell::Text(start..self.bytes.len())
        } else {
            value.write(&mut self.bytes);
            Cell::Json(start..self.bytes.len())
        };
        for &column in columns {
            self.by_column[column] = cell.clone();
        }
    }

    /// Fills the columns that lie within a value, such as a header within the properties.
    #[cold]
    fn fill_below(&mut self, key: &Key, value: &dyn ToJson) {
        let mut json = Vec::with_capacity(256);
        value.write(&mut json);
        let mut row = Row::from_elem(Picked::NULL, self.by_column.len());
        pick_into(simdutf8::basic::from_utf8(&json).unwrap_or_default(), key.paths(), &mut row);
        for (_, column) in key.paths() {
            self.fill(&[column], &row[column]);
        }
    }
}

/// Takes the entries of an object, and keeps those that are wanted.
struct Picker<'a> {
    keys: &'a Keys,
    cells: &'a mut Cells,
}

impl Put for Picker<'_> {
    #[inline(always)]
    fn put(&mut self, key: &str, value: impl ToJson) -> &mut Self {
        if let Some(key) = self.keys.find(key) {
            if !key.columns.is_empty() {
                self.cells.fill(&key.columns, &value);
            }
            if !key.paths_below.is_empty() {
                self.cells.fill_below(key, &value);
            }
        }
        self
    }

    fn put_object(&mut self, key: &str, members: &impl Members) -> &mut Self {
        if let Some(key) = self.keys.find(key) {
            if !key.columns.is_empty() {
                self.cells.fill(&key.columns, &Whole(members));
            }
            if let Some(keys) = &key.keys_below {
                members.put_members(&mut Picker { keys, cells: self.cells });
            }
        }
        self
    }
}

impl Columns {
    pub(crate) fn new(paths: Vec<String>, options: &Options) -> Columns {
        let body_columns: Vec<usize> = (0..paths.len()).filter(|&place| body_path(&paths[place]).is_some()).collect();
        let others = paths.iter().map(String::as_str).zip(0..).filter(|(path, _)| body_path(path).is_none());
        let keys = Keys::new(others, true);
        let cells = Cells::default();
        Columns { paths, jsonl: Jsonl::new(options), keys, cells, body_columns, body_values: Vec::new() }
    }

    /// Picks the fields of the body. Its JSON may have any layout, so each value is written anew.
    fn pick_from_body(&mut self, record: &Record) {
        let body = match record.message().map(|message| message.body(usize::MAX)) {
            Some((Body::Text(text), _)) => text.trim_start_matches('\u{feff}').trim_start(),
            _ => "",
        };
        let values = pick(body, self.body_columns.iter().filter_map(|&place| body_path(&self.paths[place])));
        self.body_values = values.into_iter().map(|value| value.tree().to_string()).collect();
    }

    pub(crate) fn of(&mut self, record: &Record) -> Row<'_> {
        if !self.body_columns.is_empty() {
            self.pick_from_body(record);
        }
        self.cells.bytes.clear();
        self.cells.by_column.clear();
        self.cells.by_column.resize(self.paths.len(), Cell::Null);
        self.jsonl.put(record, &mut Picker { keys: &self.keys, cells: &mut self.cells });
        let all = simdutf8::basic::from_utf8(&self.cells.bytes).unwrap_or_default();
        let picked = |cell: &Cell| match cell {
            Cell::Null => Picked::NULL,
            Cell::Json(range) => all.get(range.clone()).map_or(Picked::NULL, Picked::Json),
            Cell::Text(range) => all.get(range.clone()).map_or(Picked::NULL, Picked::Text),
        };
        let mut row: Row<'_> = self.cells.by_column.iter().map(picked).collect();
        for (&place, value) in self.body_columns.iter().zip(&self.body_values) {
            row[place] = Picked::Json(value);
        }
        row
    }
}
