//! Traces AMQP messages in packet captures: who published, who consumed, and what became of each.
//!
//! ```
//! let mut records = amqp_pcap::Analysis::new().file("testdata/shop.pcap").records()?;
//! let rejected: Vec<_> = records.by_ref().filter(|record| record.outcome() == Some("rejected")).collect();
//!
//! assert_eq!(rejected[0].queue(), Some(&b"shipping.paid"[..]));
//! let publisher = rejected[0].publisher().unwrap();
//! assert_eq!(publisher.user(), Some(&b"billing"[..]));
//! assert_eq!(publisher.certainty(), amqp_pcap::Match::Unique);
//! assert!(records.notes()[0].starts_with("Capture complete"));
//! # Ok::<(), amqp_pcap::Error>(())
//! ```

// Each module uses only those listed before it; `docs/architecture.md` describes them.

mod model;

mod json;

mod capture;

mod transport;

mod topology;

mod outcome;

mod correlate;

mod filter;

mod protocol;

mod export;

mod report;

mod pipeline;

mod extract;

mod replay;

mod cli;

mod api;

#[cfg(feature = "internals")]
#[doc(hidden)]
#[allow(missing_docs, reason = "it is no part of the API")]
pub mod internals;

pub use api::{Analysis, Error, Finding, HeaderValue, Match, Properties, Publisher, Record, Records};
pub use cli::run_command_line;
