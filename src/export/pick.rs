//! Finds the values at dotted paths in a record's JSON, without building a tree.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use crate::json::ToJson;
use crate::model::printable_text;

/// One value of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Picked<'a> {
    Json(&'a str),
    /// A string is kept as it is, where it was never written as JSON.
    Text(&'a str),
}

impl ToJson for Picked<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Picked::Json(json) => out.extend_from_slice(json.as_bytes()),
            Picked::Text(text) => text.write(out),
        }
    }
}

pub(crate) type Row<'a> = SmallVec<[Picked<'a>; 24]>;

/// A JSON string without its quotes. It is borrowed unless it has escapes.
#[derive(Deserialize)]
struct Unquoted<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Picked<'a> {
    pub(super) const NULL: Picked<'static> = Picked::Json("null");

    /// Returns the text of a string, `None` for `null`, and the JSON of any other value.
    #[inline]
    pub(crate) fn text(self) -> Option<Cow<'a, str>> {
        let json = match self {
            Picked::Text(text) => return Some(text.into()),
            Picked::Json("null") => return None,
            Picked::Json(json) => json,
        };
        match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(text) if memchr::memchr(b'\\', text.as_bytes()).is_none() => Some(text.into()),
            Some(_) => serde_json::from_str::<String>(json).ok().map(Cow::from),
            None => Some(json.into()),
        }
    }

    pub(crate) fn tree(self) -> serde_json::Value {
        match self {
            Picked::Json(json) => serde_json::from_str(json).unwrap_or_default(),
            Picked::Text(text) => text.into(),
        }
    }

    /// Gives the items of an array, and none for any other value.
    pub(crate) fn items(self) -> Vec<Picked<'a>> {
        let Picked::Json(json) = self else { return Vec::new() };
        let items: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
        items.into_iter().map(|item| Picked::Json(item.get())).collect()
    }

    /// Returns the text in a form that is safe for a terminal, with `?` for `null`.
    pub(crate) fn plain(self) -> Cow<'a, str> {
        self.text().map_or("?".into(), printable_text)
    }
}

/// What is left of a path, and the place of its value in the row.
type Path<'p> = (&'p str, usize);
type Paths<'p> = SmallVec<[Path<'p>; 8]>;

struct Picker<'p, 'a> {
    paths: &'p [Path<'p>],
    row: &'p mut [Picked<'a>],
}

impl<'a> Visitor<'a> for Picker<'_, 'a> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    /// Picks from one object. A header name may hold dots itself, and then wins over a nested header of the same path.
    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some((Unquoted(key), value)) = entries.next_entry::<_, &RawValue>()? {
            let mut deeper = Paths::new();
            let ends_with_key = |path: &str| matches!(path.as_bytes().get(key.len()), None | Some(b'.'));
            for &(path, place) in self.paths.iter().filter(|(path, _)| ends_with_key(path)) {
                match path.strip_prefix(&*key) {
                    Some("") => self.row[place] = Picked::Json(value.get()),
                    Some(rest) if self.row[place] == Picked::NULL => deeper.push((&rest[1..], place)),
                    _ => {}
                }
            }
            pick_into(value.get(), deeper.iter().copied(), self.row);
        }
        Ok(())
    }
}

/// Puts the values at `paths` into the row. A place stays as it is if `json` has no such path.
#[inline]
pub(super) fn pick_into<'a, 'p>(json: &'a str, paths: impl Iterator<Item = Path<'p>>, row: &mut [Picked<'a>]) {
    if !json.starts_with('{') {
        return;
    }
    let paths: Paths<'_> = paths.collect();
    if !paths.is_empty() {
        let _ = serde_json::Deserializer::from_str(json).deserialize_map(Picker { paths: &paths, row });
    }
}

/// Returns the value that a record's JSON has under each of these paths, or `null`.
pub(crate) fn pick<'a, 'p>(line: &'a str, paths: impl IntoIterator<Item = &'p str>) -> Row<'a> {
    let paths: Paths<'_> = paths.into_iter().zip(0..).collect();
    let mut row = Row::from_elem(Picked::NULL, paths.len());
    pick_into(line, paths.into_iter(), &mut row);
    row
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_dots_counts_before_a_nested_one() {
        let paths = ["h.a.b", "h.a.c", "h.q\"", "h.a", "h.x", "h.a.b.c", "hh"];
        for line in
            [r#"{"h":{"a":{"b":1,"c":2},"a.b":3,"q\"":"\n"}}"#, r#"{"h":{"a.b":3,"q\"":"\n","a":{"b":1,"c":2}}}"#]
        {
            let texts: Vec<_> = pick(line, paths).into_iter().map(Picked::plain).collect();
            assert_eq!(texts, ["3", "2", "\\n", r#"{"b":1,"c":2}"#, "?", "?", "?"]);
        }
    }
}
