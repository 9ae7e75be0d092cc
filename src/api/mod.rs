//! The library's interface: the records of a capture one by one, and its findings.

mod analysis;
mod finding;
mod properties;
mod publisher;
mod record;
mod records;

pub use self::analysis::{Analysis, Error};
pub use self::finding::Finding;
pub use self::properties::{HeaderValue, Properties};
pub use self::publisher::{Match, Publisher};
pub use self::record::Record;
pub use self::records::Records;
