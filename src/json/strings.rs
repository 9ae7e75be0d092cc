//! Strings as JSON. With serde_json for them, a whole run takes a third longer, as most of the work is short copies.
//!
//! A copy of fixed size is one instruction, and any other a call. So these copy too much and then cut it back.

use std::io::Write;

use wide::u8x32;

const BLOCK: usize = 32;

#[inline(always)]
fn append<const N: usize>(bytes: &[u8; N], len: usize, out: &mut Vec<u8>) {
    debug_assert!(len <= N);
    let end = out.len() + len;
    out.extend_from_slice(bytes);
    out.truncate(end);
}

/// Sets all bits of each byte that JSON has to escape, and clears the others.
#[inline(always)]
fn escapes(bytes: u8x32) -> u8x32 {
    let all = u8x32::splat;
    bytes.simd_eq(all(b'"')) | bytes.simd_eq(all(b'\\')) | bytes.min(all(0x1f)).simd_eq(bytes)
}

/// Sets the highest bit of each byte that is DEL or beyond ASCII.
#[inline(always)]
fn above_tilde(bytes: u8x32) -> u8x32 {
    bytes.saturating_add(u8x32::splat(1))
}

/// Writes a string of `N` to `2 * N` bytes by copying its first and last `N`. Returns false, and writes nothing, unless
/// it is ASCII that needs no escaping.
#[inline(always)]
fn write_by_ends<const N: usize>(bytes: &[u8], out: &mut Vec<u8>) -> bool {
    debug_assert!((N..=2 * N).contains(&bytes.len()));
    let (Some(head), Some(tail)) = (bytes.first_chunk::<N>(), bytes.last_chunk::<N>()) else { return false };
    let mut both = [b' '; BLOCK];
    both[..N].copy_from_slice(head);
    both[N..2 * N].copy_from_slice(tail);
    let both = u8x32::from(both);
    if (escapes(both) | above_tilde(both)).to_bitmask() != 0 {
        return false;
    }
    let start = out.len();
    append(&[b'"'; BLOCK + 2], bytes.len() + 2, out);
    out[start + 1..][..N].copy_from_slice(head);
    out[start + 1 + bytes.len() - N..][..N].copy_from_slice(tail);
    true
}

/// Writes a short string of printable ASCII that needs no escaping, as most names are. For any other it writes nothing and returns
/// false.
#[inline(always)]
pub(crate) fn write_short_ascii(bytes: &[u8], out: &mut Vec<u8>) -> bool {
    match bytes.len() {
        4..=8 => write_by_ends::<4>(bytes, out),
        9..=16 => write_by_ends::<8>(bytes, out),
        17..=BLOCK => write_by_ends::<16>(bytes, out),
        _ => write_other_ascii(bytes, out),
    }
}

/// Does the same for a string of up to three bytes, or of up to two blocks.
fn write_other_ascii(bytes: &[u8], out: &mut Vec<u8>) -> bool {
    let is_plain = match (bytes.first_chunk::<BLOCK>(), bytes.last_chunk::<BLOCK>()) {
        _ if bytes.len() > 2 * BLOCK => false,
        (Some(&head), Some(&tail)) => {
            [head, tail].map(u8x32::from).iter().all(|&block| (escapes(block) | above_tilde(block)).to_bitmask() == 0)
        }
        _ => bytes.iter().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\')),
    };
    if is_plain {
        out.push(b'"');
        out.extend_from_slice(bytes);
        out.push(b'"');
    }
    is_plain
}

/// Writes what follows the backslash of a control character, and gives its length. The caller has made room for one
/// byte.
#[cold]
fn write_control(byte: u8, out: &mut Vec<u8>, at: usize) -> usize {
    if byte == b'\n' {
        out[at] = b'n';
        return 1;
    }
    out.extend_from_slice(&[0; 4]);
    let _ = write!(&mut out[at..], "u{byte:04x}");
    5
}

/// Overwrites `out` from `at` with the first block of `window`, and says by how much escapes have lengthened it.
/// `out` must have room for twice the text that is left, and two blocks more.
#[inline(always)]
fn write_block(window: &[u8; 2 * BLOCK], out: &mut Vec<u8>, at: usize) -> usize {
    let block_at = |start: usize| -> &[u8; BLOCK] { window[start.min(BLOCK)..].first_chunk().unwrap_or(&[0; BLOCK]) };
    let mut escapes = escapes((*block_at(0)).into()).to_bitmask();
    let mut shifted = at;
    let mut room = &mut out[..];
    room[at..at + BLOCK].copy_from_slice(block_at(0));
    while escapes != 0 {
        let place = escapes.trailing_zeros() as usize;
        let escaped = &mut room[shifted + place..][..=BLOCK];
        escaped[0] = b'\\';
        escaped[1..].copy_from_slice(block_at(place));
        if window[place] < b' ' {
            shifted += write_control(window[place], out, shifted + place + 1) - 1;
            room = out;
            room[shifted + place + 2..][..BLOCK].copy_from_slice(block_at(place + 1));
        }
        shifted += 1;
        escapes &= escapes - 1;
    }
    shifted - at
}

fn write_escaped(mut rest: &[u8], out: &mut Vec<u8>) {
    let mut at = out.len();
    let whole_blocks = (rest.len() / BLOCK).saturating_sub(1) * BLOCK;
    let mut padded = [b' '; 3 * BLOCK];
    padded[..rest.len() - whole_blocks].copy_from_slice(&rest[whole_blocks..]);
    out.resize(at + 2 * rest.len() + 2 * BLOCK, 0);
    while let Some(window) = rest.first_chunk() {
        at += BLOCK + write_block(window, out, at);
        rest = &rest[BLOCK..];
    }
    for (place, block) in rest.chunks(BLOCK).enumerate() {
        let Some(window) = padded[place * BLOCK..].first_chunk() else { break };
        at += block.len() + write_block(window, out, at);
    }
    out.truncate(at);
}

pub(super) fn write_string(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    // In pieces, as each first takes twice its room.
    for piece in text.as_bytes().chunks(16 << 10) {
        write_escaped(piece, out);
    }
    out.push(b'"');
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::model::seeded(512))]
        #[test]
        fn one_odd_byte_is_noticed_anywhere_in_a_short_name(name in "[a-z]{1,64}", place: usize, odd: u8) {
            let (mut name, mut out) = (name.into_bytes(), Vec::new());
            let place = place % name.len();
            name[place] = odd;
            let is_plain = matches!(odd, b' '..=b'~') && !b"\"\\".contains(&odd);
            prop_assert_eq!(write_short_ascii(&name, &mut out), is_plain);
            prop_assert_eq!(out, if is_plain { [b"\"", &name[..], b"\""].concat() } else { Vec::new() });
        }
    }
}
