//! The routing key and headers of a published record, from templates over its keys.

use std::str::FromStr;

use crate::export::Picked;

/// A header's value is cut to this length, as all headers have to fit one frame.
pub(super) const LONGEST_HEADER: usize = 4096;

#[derive(Clone, Debug)]
pub(super) struct Template(Vec<TemplatePiece>);

#[derive(Clone, Debug)]
enum TemplatePiece {
    Text(String),
    Key { path: String, default: Option<String> },
}

impl FromStr for Template {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Template, &'static str> {
        let mut parts = text.split('{');
        let mut pieces = vec![TemplatePiece::Text(parts.next().unwrap_or_default().into())];
        for part in parts {
            let (key, after) = part.split_once('}').ok_or("a { has no }")?;
            let (path, default) =
                key.split_once('|').map_or((key, None), |(path, default)| (path, Some(default.into())));
            pieces
                .extend([TemplatePiece::Key { path: path.trim().into(), default }, TemplatePiece::Text(after.into())]);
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
        self.0.iter().filter_map(|piece| if let TemplatePiece::Key { path, .. } = piece { Some(&**path) } else { None })
    }

    /// Fills the template with one of `values` for each key. A key without a value gets its default, or else `unknown`.
    /// Gives `None` if there is neither.
    pub(super) fn fill<'a>(
        &self,
        values: &mut impl Iterator<Item = Picked<'a>>,
        unknown: Option<&str>,
        longest: usize,
    ) -> Option<String> {
        let mut text = String::new();
        let mut is_whole = true;
        for piece in &self.0 {
            match piece {
                TemplatePiece::Text(own) => text += own,
                TemplatePiece::Key { default, .. } => {
                    let value = values.next().and_then(Picked::text);
                    match value.as_deref().or(default.as_deref()).or(unknown) {
                        Some(value) => text += value,
                        None => is_whole = false,
                    }
                }
            }
        }
        let end = (0..=longest.min(text.len())).rfind(|&end| text.is_char_boundary(end));
        text.truncate(end.unwrap_or(0));
        is_whole.then_some(text)
    }
}
