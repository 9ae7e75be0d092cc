//! Strings from the wire. They stay bytes until they are printed.

use std::borrow::{Borrow, Cow};
use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

/// A user, vhost, queue or other name: any bytes, cheap to share.
#[derive(Clone, Default, Eq, PartialOrd, Ord)]
pub(crate) struct Name(Arc<[u8]>);

impl PartialEq for Name {
    #[inline]
    fn eq(&self, other: &Name) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl Hash for Name {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.hash(hasher);
    }
}

impl Deref for Name {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for Name {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl From<&[u8]> for Name {
    fn from(bytes: &[u8]) -> Name {
        Name(bytes.into())
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Name {
        text.as_bytes().into()
    }
}

impl From<String> for Name {
    fn from(text: String) -> Name {
        text.as_bytes().into()
    }
}

/// Writes the name in a form that is safe for a terminal.
impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&printable(self))
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "\"{self}\"")
    }
}

impl serde::Serialize for Name {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&text(self))
    }
}

/// Gives the bytes as a string, with `\xNN` for each one that is not UTF-8.
pub(crate) fn text(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = simdutf8::basic::from_utf8(bytes) {
        return text.into();
    }
    let mut out = String::new();
    for chunk in bytes.utf8_chunks() {
        out.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(out, "\\x{byte:02x}");
        }
    }
    out.into()
}

/// Works as [`text`], and also escapes whatever a terminal would obey.
pub(crate) fn printable(bytes: &[u8]) -> Cow<'_, str> {
    printable_text(text(bytes))
}

/// Checks eight bytes at a time, and the last eight whole. Byte by byte, it would take a tenth of the time of a line.
#[inline]
pub(crate) fn is_printable_ascii(bytes: &[u8]) -> bool {
    let Some(last) = bytes.last_chunk() else { return bytes.iter().all(|byte| matches!(byte, b' '..=b'~')) };
    let each = |byte| u64::from_ne_bytes([byte; 8]);
    // A byte's highest bit ends up set if it is above `~` or below the space.
    let marks = |word: &[u8; 8]| {
        let word = u64::from_ne_bytes(*word);
        word | word.wrapping_add(each(1)) | word.wrapping_sub(each(b' '))
    };
    bytes.as_chunks().0.iter().fold(marks(last), |all, word| all | marks(word)) & each(0x80) == 0
}

pub(crate) fn printable_text(text: Cow<'_, str>) -> Cow<'_, str> {
    if is_printable_ascii(text.as_bytes()) || !text.chars().any(steers_terminals) {
        return text;
    }
    let mut out = String::new();
    for character in text.chars() {
        if steers_terminals(character) {
            out.extend(character.escape_default());
        } else {
            out.push(character);
        }
    }
    out.into()
}

pub(crate) fn printable_path(path: &Path) -> Cow<'_, str> {
    printable(path.as_os_str().as_encoded_bytes())
}

/// Says whether this is a control character, a line separator or a mark that reorders text.
pub(crate) fn steers_terminals(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_unprintable_byte_is_noticed_at_any_place() {
        for (len, byte) in (1..20).flat_map(|len| (0..=u8::MAX).map(move |byte| (len, byte))) {
            for (place, filling) in (0..len).flat_map(|place| [(place, b' '), (place, b'~')]) {
                let mut bytes = vec![filling; len];
                bytes[place] = byte;
                assert_eq!(is_printable_ascii(&bytes), matches!(byte, b' '..=b'~'), "{bytes:?}");
            }
        }
    }

    #[test]
    fn escapes_and_bad_bytes_become_visible() {
        assert_eq!(printable(b"\x1b[2J\n\xff m\xc3\xbcnchen"), "\\u{1b}[2J\\n\\xff m\u{fc}nchen");
        assert_eq!(printable("a\u{202e}b".as_bytes()), "a\\u{202e}b");
    }
}
