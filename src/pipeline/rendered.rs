//! What leaves the pipeline, and who takes it.

use std::io;

use crate::export;
use crate::model::Record;

/// Records in capture order, and the selected ones rendered.
pub(crate) struct Rendered {
    pub(crate) records: Vec<Record>,
    pub(crate) parts: Vec<export::Part>,
}

pub(super) fn render(records: Vec<Record>, output: Option<&export::Options>) -> Rendered {
    Rendered { parts: output.map(|output| output.render_parts(&records)).unwrap_or_default(), records }
}

/// Takes the batches in order, on any thread.
pub(crate) trait Consumer: Send + 'static {
    fn take(&mut self, rendered: Rendered) -> io::Result<()>;
}
