//! AMQP 0-9-1 with RabbitMQ's extensions. Inside a frame, running out of bytes means malformed,
//! so every parser here is a complete one.

pub(crate) mod frame;
pub(crate) mod method;
mod properties;
pub(crate) mod spec;
mod table;

use nom::Parser;
use nom::multi::length_data;
use nom::number::complete::{be_u8, be_u32};
pub(crate) use properties::{ContentHeader, Properties, Property};
pub(crate) use table::{Array, Table, Value};

type Parsed<'a, T> = nom::IResult<&'a [u8], T, ()>;

fn short_string(input: &[u8]) -> Parsed<'_, &[u8]> {
    length_data(be_u8).parse_complete(input)
}

fn long_string(input: &[u8]) -> Parsed<'_, &[u8]> {
    length_data(be_u32).parse_complete(input)
}
