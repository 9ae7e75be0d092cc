//! Names as users pick them.

use regex::bytes::RegexSet;

/// Any of some globs; anything if there are none.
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
        let set = (!patterns.is_empty()).then(|| RegexSet::new(patterns.iter().flat_map(translate)));
        set.transpose().map(Globs).map_err(|error| error.to_string())
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn admits(&self, name: Option<&[u8]>) -> bool {
        self.0.as_ref().is_none_or(|set| name.is_some_and(|name| set.is_match(name)))
    }

    pub(crate) fn admits_exchange(&self, name: Option<&[u8]>) -> bool {
        self.admits(name) || (name.is_some_and(<[u8]>::is_empty) && self.admits(Some(b"amq.default")))
    }
}
