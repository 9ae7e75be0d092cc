//! What a record keeps in place of a body.

/// What the kept bytes are of the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    AsSent,
    Redacted,
    /// The names and types of its JSON fields.
    Schema,
    /// Zipkin spans, one a line, that are to be passed on.
    Spans,
    /// Nothing, for this reason.
    Withheld(Withholding),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Withholding {
    Token,
    ByRules,
    NotJson,
    NoSpanList,
}

impl Withholding {
    pub(super) fn name(self) -> &'static str {
        match self {
            Withholding::Token => "token",
            Withholding::ByRules => "rules",
            Withholding::NotJson => "not JSON",
            Withholding::NoSpanList => "no span list",
        }
    }
}
