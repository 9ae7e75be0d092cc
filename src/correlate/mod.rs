//! Ties each delivery to its publish. `docs/linking.md` explains the method, and `line.rs` has a worked example.
//!
//! *Twins* are messages with one fingerprint or, to MQTT and STOMP, with one body.
//! A *stranger* is a twin whose publish is not at hand: it is older than the
//! capture, lay in a gap, came by a client that is not read, or has been forgotten.
//!
//! | Files | Job |
//! | --- | --- |
//! | `linker`, `publishes`, `deliveries`, `departures`, `commands`, `snapshots` | Take in the records |
//! | `broker`, `index`, `shelf`, `singles`, `publish`, `twins`, `feed`, `past`, `undecided`, `routings` | Keep what is known of messages |
//! | `contents`, `runs`, `consumed`, `bounds`, `unseen`, `crossings` | Keep what is known of queues and brokers, and what was missed |
//! | `fingerprint`, `basis`, `carried`, `wanted` | Say which publishes look like a delivery |
//! | `verdict`, `lookup`, `choice`, `sole`, `several`, `listing`, `suspects` | Link one delivery |
//! | `evidence`, `history`, `passage`, `timing` | Say which twins must be in a queue, may be, or cannot be |
//! | `order`, `line`, `rivals` | Say which of those can be next |

mod basis;
mod bounds;
mod broker;
mod carried;
mod choice;
mod commands;
mod consumed;
mod contents;
mod crossings;
mod deliveries;
mod departures;
mod evidence;
mod facts;
mod feed;
pub(crate) mod fingerprint;
mod history;
mod index;
mod keys;
mod line;
mod linker;
mod listing;
mod lookup;
mod order;
mod passage;
mod past;
mod publish;
mod publishes;
mod rivals;
mod routings;
mod runs;
mod several;
mod shelf;
mod singles;
mod snapshots;
mod sole;
mod suspects;
mod timing;
mod twins;
mod undecided;
mod unseen;
mod verdict;
mod wanted;

pub(crate) use self::linker::{Linker, Options};
pub(crate) use self::publishes::{lifetime, placing};
