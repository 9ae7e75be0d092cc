//! Names as the values of labels.

use std::sync::LazyLock;

use regex::Regex;

use crate::export::words::folded;
use crate::model::printable;

const LONGEST_LABEL: usize = 120;

/// This matches what programs make up for one client or call: UUIDs, hashes and long numbers.
static GENERATED: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new("(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}|[0-9]{6,}").ok());

/// An unknown name is the empty label, which Prometheus takes for none.
pub(super) fn label(name: Option<&[u8]>) -> String {
    let name = printable(folded(name).unwrap_or_default());
    let name = GENERATED.as_ref().map_or(name.as_ref().into(), |generated| generated.replace_all(&name, "*"));
    name.chars().take(LONGEST_LABEL).collect()
}
