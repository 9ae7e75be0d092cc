//! What all sinks have in common.

use std::io;

use crate::export::Part;

pub(crate) trait Sink: Send {
    fn write(&mut self, part: &Part) -> io::Result<()>;

    /// Ends the output, and says how many records or spans did not arrive, and why.
    fn finish(self: Box<Self>) -> io::Result<Option<Shortfall>>;
}

pub(crate) struct Shortfall {
    pub(crate) count: u64,
    pub(crate) sentence: String,
}
