//! The content header, which stands between a method and its body.

use nom::Parser;
use nom::number::complete::{be_u16, be_u64};

use crate::model::strings::Parsed;

pub(crate) struct ContentHeader<'a> {
    pub(crate) class: u16,
    pub(crate) weight: u16,
    pub(crate) body_size: u64,
    pub(crate) properties: &'a [u8],
}

impl ContentHeader<'_> {
    #[inline(always)]
    pub(crate) fn parse(payload: &[u8]) -> Option<ContentHeader<'_>> {
        let parsed: Parsed<'_, _> = (be_u16, be_u16, be_u64).parse_complete(payload);
        let (properties, (class, weight, body_size)) = parsed.ok()?;
        Some(ContentHeader { class, weight, body_size, properties })
    }
}
