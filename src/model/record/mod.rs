//! What a trace consists of. Records are the same for every protocol, compact, and decoded only when printed.

mod action;
mod assumptions;
mod body;
mod client;
mod command;
mod deaths;
mod event;
mod fault;
mod fields;
mod form;
mod id;
mod identity;
mod link;
mod message;
mod outcome;
mod queue_facts;

pub(crate) use self::action::{
    Action, BindingArguments, Category, Close, Consume, Counts, Declaration, ErrorCode, HangUp, Hint,
};
pub(crate) use self::assumptions::{Assumption, Assumptions};
pub(crate) use self::body::Body;
pub(crate) use self::client::{Client, OWN_NAME, Role};
pub(crate) use self::command::{Command, Names, Seen};
pub(crate) use self::deaths::{Death, deaths, first_death};
pub(crate) use self::event::{Event, Frame, Record, Settled};
pub(crate) use self::fault::{Fault, Stall, StallCause};
pub(crate) use self::fields::{Field, Fields};
pub(crate) use self::form::{Form, Withholding};
pub(crate) use self::id::Id;
pub(crate) use self::identity::{Fingerprint, Identity, Marks, Outlet, Trait, Traits};
pub(crate) use self::link::{Candidates, Coverage, Crossing, Hop, Link, Publisher, Routing, Unlinked};
pub(crate) use self::message::{Kind, Message, Span};
pub(crate) use self::outcome::Outcome;
pub(crate) use self::queue_facts::QueueFacts;
