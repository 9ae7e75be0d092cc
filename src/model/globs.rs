//! Names as users pick them.

use regex::bytes::RegexSet;

/// A set of globs. It admits a name that matches any of them, and every name if it is empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Globs(Option<RegexSet>);

impl Globs {
    pub(crate) fn new(patterns: &[String]) -> Result<Globs, String> {
        let translate = |pattern: &String| {
            let glob = globset::GlobBuilder::new(pattern).backslash_escape(true).allow_unclosed_class(true).build();
            // Names hold `[` and `{` too, so a name always matches itself.
            let literal = format!("^{}$", regex::escape(pattern));
            glob.ok().map(|glob| format!("(?s){}", glob.regex())).into_iter().chain([literal])
        };
        if patterns.is_empty() {
            return Ok(Globs(None));
        }
        let set = RegexSet::new(patterns.iter().flat_map(translate)).map_err(|error| error.to_string())?;
        Ok(Globs(Some(set)))
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn admits(&self, name: Option<&[u8]>) -> bool {
        self.0.as_ref().is_none_or(|set| name.is_some_and(|name| set.is_match(name)))
    }

    /// Works as [`Globs::admits`], but also knows the default exchange as `amq.default`.
    pub(crate) fn admits_exchange(&self, name: Option<&[u8]>) -> bool {
        self.admits(name) || (name.is_some_and(<[u8]>::is_empty) && self.admits(Some(b"amq.default")))
    }
}
