//! The vocabulary of every stage: records, tables and properties, time, names, limits, and the account of what
//! went wrong.

mod globs;
mod hashing;
mod health;
mod limits;
pub(crate) mod local_time;
mod name;
mod newest;
mod positioned;
mod prefetch;
mod progress;
mod properties;
mod protocol;
pub(crate) mod rabbitmq;
mod recent;
mod record;
#[cfg(test)]
mod seeded;
pub(crate) mod strings;
mod table;
pub(crate) mod text_file;
mod time;
mod topic;

pub(crate) use self::globs::Globs;
pub(crate) use self::hashing::{HashMap, HashSet};
pub(crate) use self::health::{Health, Limit, Warn};
pub(crate) use self::limits::{Limits, byte_count, payload_size};
pub(crate) use self::name::{
    Name, is_printable_ascii, printable, printable_path, printable_text, steers_terminals, text,
};
pub(crate) use self::newest::Newest;
pub(crate) use self::positioned::FileExt;
pub(crate) use self::prefetch::{PREFETCH_DISTANCE, prefetch, prefetch_start};
pub(crate) use self::progress::Progress;
pub(crate) use self::properties::{Properties, Property};
pub(crate) use self::protocol::{Peer, Protocol};
pub(crate) use self::recent::Recent;
pub(crate) use self::record::{
    Action, Assumption, Assumptions, BindingArguments, Body, Candidates, Category, Client, Close, Command, Consume,
    Counts, Coverage, Crossing, Death, Declaration, ErrorCode, Event, Fault, Field, Fields, Fingerprint, Form, Frame,
    HangUp, Hint, Hop, Id, Identity, Kind, Link, Marks, Message, Names, OWN_NAME, Outcome, Outlet, Publisher,
    QueueFacts, Record, Role, Routing, Seen, Settled, Span, Stall, StallCause, Trait, Traits, Unlinked, Withholding,
    deaths, first_death,
};
#[cfg(test)]
pub(crate) use self::seeded::seeded;
pub(crate) use self::table::{Array, Table, Value};
pub(crate) use self::time::{Clock, MILLISECOND, Moment, Nanos, SECOND, Stamp, Timestamp, duration};
pub(crate) use self::topic::{topic_matches, topic_words};
