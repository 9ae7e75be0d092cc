//! Files that are read more than once.

use std::path::PathBuf;

use super::plan::Plan;
use super::skew;
use crate::capture::{BATCH_BYTES, Files, Input, OpenError};
use crate::model::{Nanos, printable_path};

/// Each file has the amount by which its clock is ahead.
pub(crate) struct Captures(Vec<(PathBuf, Nanos)>);

impl Captures {
    /// Puts the files on one clock, as [`open_files`](super::open_files) does.
    pub(crate) fn new(paths: &[PathBuf], plan: &mut Plan, remarks: &mut Vec<String>) -> Captures {
        let names: Vec<String> = paths.iter().map(|path| printable_path(path).into_owned()).collect();
        let readable: Vec<_> = paths.iter().cloned().map(Some).collect();
        let mut skews = skew::estimate(&readable, &names, plan);
        plan.linking.clock_error = skews.error;
        remarks.append(&mut skews.remarks);
        Captures(paths.iter().cloned().zip(skews.ahead).collect())
    }

    pub(crate) fn open(&self) -> Result<Files, OpenError> {
        Files::open(self.0.iter().map(|(path, ahead)| (Input::Path(path.clone()), *ahead)).collect(), BATCH_BYTES)
    }
}
