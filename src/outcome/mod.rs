//! Holds each record until its outcome is known, and revises an outcome that comes later than that.

mod hold;
mod journal;
mod ledger;
mod postponed;
mod revisions;

pub(crate) use self::journal::{Ending, Journal, REFUSAL_TIME, Receipt, Recorder};
pub(crate) use self::ledger::Ledger;
pub(crate) use self::postponed::PostponedPublish;
pub(crate) use self::revisions::{Observer, Revisions};
