//! How much a ring keeps.

use std::time::Duration;

use crate::export::words;
use crate::model::{Nanos, byte_count, duration};

const LEAST_BYTES: u64 = 2 << 20;
/// A ring has about this many files, so that deleting one loses little of it.
const FILES: u32 = 16;
/// Wireshark is slow to open a larger file.
const LARGEST_FILE: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::cli) enum Bound {
    Time(Duration),
    Bytes(u64),
}

/// Parses a value of `--keep`. A small `m` is minutes, and a large one is mebibytes.
pub(in crate::cli) fn bound(text: &str) -> Result<Bound, &'static str> {
    const FORM: &str = "give a time such as 30m, 1h or 2d, or a size such as 500M or 20G";
    let text = text.trim();
    if text.ends_with(['k', 'K', 'M', 'g', 'G', 'b', 'B']) {
        let bytes = byte_count(text).ok_or(FORM)? as u64;
        return if bytes < LEAST_BYTES { Err("a ring needs at least 2M") } else { Ok(Bound::Bytes(bytes)) };
    }
    let span = match text.strip_suffix('d') {
        Some(days) => days.parse().ok().and_then(|days| Duration::from_secs(24 * 3600).checked_mul(days)),
        None => duration(text).ok().filter(|_| !text.ends_with(|last: char| last.is_ascii_digit())),
    };
    span.filter(|span| !span.is_zero()).map(Bound::Time).ok_or(FORM)
}

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::cli) struct Keep {
    pub(super) time: Option<Duration>,
    pub(super) bytes: Option<u64>,
}

impl Keep {
    /// Says which bounds were understood, as `500m` is a time.
    pub(in crate::cli) fn sentence(self) -> String {
        let time = self.time.map(|time| format!("the last {}", words::duration(time.as_nanos().min(1 << 62) as Nanos)));
        let size = self.bytes.map(|bytes| format!("at most {}", words::size(bytes)));
        format!(" The ring keeps {}.", time.into_iter().chain(size).collect::<Vec<_>>().join(", and "))
    }

    pub(in crate::cli) fn of(bounds: &[Bound]) -> Keep {
        let mut keep = Keep::default();
        for bound in bounds {
            match *bound {
                Bound::Time(time) => keep.time = Some(time),
                Bound::Bytes(bytes) => keep.bytes = Some(bytes),
            }
        }
        keep
    }

    /// Says whether a file of this size and age has had its share.
    pub(super) fn is_file_done(self, bytes: u64, age: Duration) -> bool {
        bytes >= self.bytes.map_or(LARGEST_FILE, |all| LARGEST_FILE.min(all / u64::from(FILES)))
            || self.time.is_some_and(|all| age >= (all / FILES).max(Duration::from_secs(1)))
    }

    /// Says whether the files that are spared for findings take more than their part.
    pub(super) fn spares_too_much(self, files: usize, bytes: u64) -> bool {
        self.bytes.map_or(files > FILES as usize, |all| bytes > all / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn minutes_and_mebibytes_differ_and_a_bare_number_is_neither() {
        assert_eq!(bound("4m"), Ok(Bound::Time(Duration::from_secs(240))));
        assert_eq!(bound("4M"), Ok(Bound::Bytes(4 << 20)));
        assert_eq!(bound("20 GB"), Ok(Bound::Bytes(20_000_000_000)));
        assert_eq!(bound("2d"), Ok(Bound::Time(Duration::from_secs(172_800))));
        for text in ["20", "0s", "1K", "much"] {
            assert!(bound(text).is_err(), "{text}");
        }
    }
}
