//! The routing key and headers of a published record, from templates over its keys.

use std::str::FromStr;

use super::SinkFlags;
use crate::export::{Picked, pick};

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
    fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| if let Piece::Key { path, .. } = piece { Some(&**path) } else { None })
    }

    /// Takes a value for each of its keys. `None` if one has neither that nor a default, and there is no word
    /// for `unknown`.
    fn fill<'a>(
        &self,
        values: &mut impl Iterator<Item = Picked<'a>>,
        unknown: Option<&str>,
        longest: usize,
    ) -> Option<String> {
        let (mut text, mut is_whole) = (String::new(), true);
        for piece in &self.0 {
            match piece {
                Piece::Text(own) => text += own,
                Piece::Key { default, .. } => {
                    let value = values.next().and_then(Picked::text);
                    let value = value.as_deref().or(default.as_deref()).or(unknown);
                    is_whole &= value.is_some();
                    text.extend(value);
                }
            }
        }
        text.truncate(text.floor_char_boundary(longest));
        is_whole.then_some(text)
    }
}

impl SinkFlags {
    /// The record keys that its templates name: those of the tag, the routing key, and each header.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        let headers = self.sink_header.iter().map(|(_, template)| template);
        [&self.sink_tag].into_iter().chain(&self.sink_routing_key).chain(headers).flat_map(Template::keys)
    }

    pub(super) fn label(&self, line: &[u8]) -> (String, Vec<(&str, String)>) {
        let record = String::from_utf8_lossy(line);
        let values = &mut pick(&record, ["time"].into_iter().chain(self.keys())).into_iter();
        let time = values.next().and_then(Picked::text);
        let mut name = |template: &Template| template.fill(values, Some("unknown"), LONGEST_NAME).unwrap_or_default();
        let tag = name(&self.sink_tag);
        let routing_key = self.sink_routing_key.as_ref().map_or_else(|| tag.clone(), name);
        let mut headers = vec![(&*self.sink_tag_header, tag)];
        headers.extend(time.map(|time| (&*self.sink_time_header, time.into())));
        let own = self.sink_header.iter();
        headers
            .extend(own.filter_map(|(name, template)| Some((&**name, template.fill(values, None, LONGEST_HEADER)?))));
        (routing_key, headers)
    }
}
