//! What all views have in common.

use crate::model::Timestamp;
use crate::outcome::Observer;
use crate::report::sheet::Sheet;

pub(crate) trait View: Observer + Send {
    /// Gives the rows that nothing can change any more. A live source gives the time.
    fn take_ready(&mut self, _now: Option<Timestamp>) -> Sheet {
        Sheet::default()
    }

    fn finish(self: Box<Self>) -> Sheet;
}
