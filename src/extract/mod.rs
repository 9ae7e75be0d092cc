//! Copies some connections of a capture into a new one, as they are or scrubbed.
//!
//! The files are read three times: the trace picks the connections, a survey finds their packets and gathers their
//! streams, and the last pass writes. Between the last two, the streams are scrubbed.

mod account;
mod choice;
mod comments;
mod flows;
mod keys;
mod names;
mod packets;
mod survey;
mod writing;

use std::io::{self, Write};
use std::sync::atomic::AtomicBool;

pub(crate) use self::account::Account;
pub(crate) use self::choice::Choice;
use self::survey::Survey;
use self::writing::Writing;
use crate::capture::Source;
use crate::model::Limits;
use crate::protocol::Policy;

/// `open` gives the packets, the same each time. Without a `policy` they are copied as they are.
pub(crate) fn write(
    choice: Choice,
    open: impl Fn() -> io::Result<Box<dyn Source>>,
    policy: Option<Policy<'_>>,
    limits: Limits,
    stop: &AtomicBool,
    out: impl Write,
) -> io::Result<Account> {
    let mut account =
        Account { messages: choice.messages, uncommented: choice.comments.left_out, ..Account::default() };
    let mut survey = Survey::new(&choice, policy.is_some(), limits)?;
    packets::visit(open()?, stop, &mut survey)?;
    let found = survey.finish(&mut account);
    if let Some(mut policy) = policy {
        found.scrub(&mut policy, stop, &mut account)?;
    }
    let mut writing = Writing::new(&choice, found, out)?;
    account.stray_fragments = packets::visit(open()?, stop, &mut writing)?;
    writing.finish(&mut account)?;
    Ok(account)
}
