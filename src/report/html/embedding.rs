//! Data within the page.

use serde_json::Value;

/// Returns JSON that cannot end the script element that holds it.
pub(super) fn embedded(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}
