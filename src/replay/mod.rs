//! Says what a replay sends: which messages, where to, and in what form. The command line does the sending.
//!
//! A first pass over the files picks the messages. Later passes give each with its body, so none has to be kept.

mod choice;
mod form;
mod lost;
mod picks;
mod progress;
mod sends;
mod survey;

pub(crate) use self::choice::Choice;
pub(crate) use self::form::Options;
pub(crate) use self::lost::LostChoice;
pub(crate) use self::picks::Picks;
pub(crate) use self::progress::{Progress, Stage};
pub(crate) use self::sends::{Send, Sends};
pub(crate) use self::survey::Survey;
