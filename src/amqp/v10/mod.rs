//! AMQP 1.0. Its parsers are streaming ones, so that a framer can tell "not yet" from "never".

pub(crate) mod address;
pub(crate) mod frame;
mod json;
mod spec;
mod value;

pub(crate) use spec::Composite;
pub(crate) use value::{Head, Item, Value};

type Parsed<'a, T> = nom::IResult<&'a [u8], T, ()>;
