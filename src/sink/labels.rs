//! The routing key and headers of a published record, from templates over its keys.

use std::str::FromStr;

use serde_json::Value;

use super::SinkFlags;
use crate::output::pick;

/// AMQP's limit for a routing key, and for other names.
pub(super) const LONGEST_NAME: usize = 255;
/// All headers have to fit one frame.
const LONGEST_HEADER: usize = 4096;

#[derive(Clone, Debug)]
pub(super) struct Template(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Key { path: String, default: Option<String> },
}

impl FromStr for Template {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Template, &'static str> {
        let mut parts = text.split('{');
        let mut pieces = vec![Piece::Text(parts.next().unwrap_or_default().into())];
        for part in parts {
            let (key, after) = part.split_once('}').ok_or("a { has no }")?;
            let (path, default) =
                key.split_once('|').map_or((key, None), |(path, default)| (path, Some(default.into())));
            pieces.extend([Piece::Key { path: path.trim().into(), default }, Piece::Text(after.into())]);
        }
        Ok(Template(pieces))
    }
}

pub(super) fn header(text: &str) -> Result<(String, Template), &'static str> {
    let (name, template) =
        text.split_once('=').ok_or("give a name and a template, such as tenant={properties.headers.tenant|none}")?;
    Ok((name.into(), template.parse()?))
}

impl Template {
    /// `None` if a key has neither a value nor a default, and there is no word for `unknown`.
    fn fill(&self, record: &str, unknown: Option<&str>, longest: usize) -> Option<String> {
        let piece = |piece: &Piece| match piece {
            Piece::Text(text) => Some(text.clone()),
            Piece::Key { path, default } => match pick(record, &[path]).swap_remove(0) {
                Value::Null => default.as_deref().or(unknown).map(String::from),
                Value::String(text) => Some(text),
                other => Some(other.to_string()),
            },
        };
        let mut text: String = self.0.iter().map(piece).collect::<Option<_>>()?;
        text.truncate(text.floor_char_boundary(longest));
        Some(text)
    }
}

impl SinkFlags {
    /// The record keys that its templates name.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        let headers = self.sink_header.iter().map(|(_, template)| template);
        let pieces =
            [&self.sink_tag].into_iter().chain(&self.sink_routing_key).chain(headers).flat_map(|template| &template.0);
        pieces.filter_map(|piece| if let Piece::Key { path, .. } = piece { Some(&**path) } else { None })
    }

    pub(super) fn label(&self, line: &[u8]) -> (String, Vec<(&str, String)>) {
        let record = String::from_utf8_lossy(line);
        let name = |template: &Template| template.fill(&record, Some("unknown"), LONGEST_NAME).unwrap_or_default();
        let mut headers = vec![(&*self.sink_tag_header, name(&self.sink_tag))];
        headers.extend(pick(&record, &["time"])[0].as_str().map(|time| (&*self.sink_time_header, time.into())));
        let own = self
            .sink_header
            .iter()
            .filter_map(|(name, template)| Some((&**name, template.fill(&record, None, LONGEST_HEADER)?)));
        headers.extend(own);
        (name(self.sink_routing_key.as_ref().unwrap_or(&self.sink_tag)), headers)
    }
}
