//! Strings with their length in front, as tables and properties are stored with.

use nom::Parser;
use nom::multi::length_data;
use nom::number::complete::{be_u8, be_u32};

/// The result of a nom parser. Its error says nothing, as the caller knows best what was being read.
pub(crate) type Parsed<'a, T> = nom::IResult<&'a [u8], T, ()>;

pub(crate) fn short_string(input: &[u8]) -> Parsed<'_, &[u8]> {
    length_data(be_u8).parse_complete(input)
}

pub(crate) fn long_string(input: &[u8]) -> Parsed<'_, &[u8]> {
    length_data(be_u32).parse_complete(input)
}
