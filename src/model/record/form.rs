//! What a record keeps in place of a body.

/// How the kept bytes relate to the body as it was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    AsSent,
    Redacted,
    /// The bytes give the names and types of the body's JSON fields.
    Schema,
    /// The bytes are Zipkin spans, one a line, that are to be passed on.
    Spans,
    /// Nothing is kept, for this reason.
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
