//! What all views have in common.

use crate::filter::Filter;
use crate::model::Timestamp;
use crate::outcome::Observer;
use crate::report::queues::Queues;
use crate::report::sheet::Sheet;

/// What a view may read when it writes.
pub(crate) struct Scope<'a> {
    pub(in crate::report) queues: &'a Queues,
    pub(in crate::report) filter: &'a Filter,
    /// Tables have to fit so many columns, if they go to a terminal.
    pub(in crate::report) width: Option<usize>,
}

pub(crate) trait View: Observer + Send {
    /// Follows each record, for a view that needs the account of queues to write what it has no room for.
    fn make_room(&mut self, _account: &Queues) {}

    /// Gives the rows that nothing can change any more. A live source gives the time.
    fn take_ready(&mut self, _now: Option<Timestamp>, _scope: &Scope<'_>) -> Sheet {
        Sheet::default()
    }

    fn finish(self: Box<Self>, scope: &Scope<'_>) -> Sheet;
}
