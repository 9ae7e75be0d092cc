//! The routing key and headers of a published record, from templates over its keys.

use std::str::FromStr;

use crate::export::Picked;

/// AMQP's limit for a routing key, and for other names.
pub(super) const LONGEST_NAME: usize = 255;
/// All headers have to fit one frame.
pub(super) const LONGEST_HEADER: usize = 4096;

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
    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| if let Piece::Key { path, .. } = piece { Some(&**path) } else { None })
    }

    /// Takes a value for each of its keys. `None` if one has neither that nor a default, and there is no word
    /// for `unknown`.
    pub(super) fn fill<'a>(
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
        let end = (0..=longest.min(text.len())).rfind(|&end| text.is_char_boundary(end));
        text.truncate(end.unwrap_or(0));
        is_whole.then_some(text)
    }
}
