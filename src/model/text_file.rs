//! Text files as users save them.

use std::borrow::Cow;
use std::io::Read;

use bytesize::ByteSize;

/// Reads all of `source`, and fails if it is longer than `most_bytes`.
pub(crate) fn read(source: impl Read, most_bytes: u64) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    source.take(most_bytes + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() as u64 > most_bytes {
        return Err(format!("it is larger than {:.0}", ByteSize(most_bytes).display().iec()));
    }
    Ok(bytes)
}

/// Decodes UTF-8, or UTF-16 if a byte order mark says so.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, &'static str> {
    let (text, _, has_bad_bytes) = encoding_rs::UTF_8.decode(bytes);
    if has_bad_bytes || text.contains('\0') {
        return Err("it is not text in UTF-8, or in UTF-16 with a byte order mark; save it as UTF-8");
    }
    Ok(text)
}
