//! Ties each delivery to its publish. `docs/linking.md` explains the method, and `line.rs` has a worked example.
//!
//! | Files | Job |
//! | --- | --- |
//! | `linker`, `publishes`, `deliveries`, `departures`, `commands` | Take in the records |
//! | `broker`, `index`, `twins`, `contents`, `unseen`, `crossings` | Keep what is known, and what was missed |
//! | `verdict`, `sole`, `several` | Link one delivery |
//! | `evidence`, `history`, `passage` | Say which twins must be in a queue, may be, or cannot be |
//! | `order`, `line`, `rivals` | Say which of those can be next |

mod bounds;
mod broker;
mod choice;
mod commands;
mod contents;
mod crossings;
mod deliveries;
mod departures;
mod evidence;
mod feed;
pub(crate) mod fingerprint;
mod history;
mod index;
mod line;
mod linker;
mod listing;
mod order;
mod passage;
mod past;
mod publish;
mod publishes;
mod rivals;
mod several;
mod singles;
mod sole;
mod suspects;
mod timing;
mod twins;
mod unseen;
mod verdict;
mod wanted;

pub(crate) use self::linker::{Linker, Options};
