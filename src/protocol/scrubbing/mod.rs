//! What the scrubbers of all protocols have in common.
//!
//! A scrubber writes a second stream beside the captured one, and every byte of it is 0 until the scrubber has
//! understood that byte. So whatever it fails to read is left out.

mod names;
mod pseudonyms;
mod search;

use std::ops::Range;

pub(crate) use self::names::{Place, masked_urls};
pub(crate) use self::pseudonyms::Pseudonyms;
use crate::filter::rules::Rules;
use crate::transport::spool::{Editor, Offset};

/// A direction keeps this many frames of unfinished messages in mind. Beyond that, those messages stay zeros.
pub(crate) const MOST_PIECES: usize = 1 << 20;
const CHUNK: usize = 64 << 10;

/// What holds for all streams of a file.
pub(crate) struct Policy<'a> {
    pub(crate) pseudonyms: Pseudonyms,
    pub(crate) rules: Option<&'a Rules>,
    /// These claims name the user of a token, best first.
    pub(crate) user_claims: &'a [String],
}

impl Policy<'_> {
    /// Says whether the user wants a property or a header hidden that would otherwise stay.
    pub(crate) fn redacts(&self, name: &[u8]) -> bool {
        self.rules.is_some_and(|rules| rules.redaction.names(name))
    }

    /// Says whether the value of a table's entry stays as it is.
    pub(crate) fn keeps(&self, place: Place, name: &[u8]) -> bool {
        !self.redacts(name) && place.keeps(name)
    }
}

/// One direction of a connection, while it is scrubbed.
pub(crate) struct Scrubber<'a, 'p> {
    pub(crate) editor: Editor<'a>,
    pub(crate) policy: &'a mut Policy<'p>,
    /// This scrubs the sections of AMQP 1.0, which RabbitMQ also passes on as bodies of other protocols.
    pub(crate) scrub_sections: fn(&mut Scrubber<'_, '_>, &Scattered),
}

/// Bytes that lie in several frames, numbered from 0 as if they lay together.
#[derive(Default)]
pub(crate) struct Scattered {
    /// Each piece has its number, and its place in the stream.
    pieces: Vec<(u64, Range<Offset>)>,
    pub(crate) len: u64,
}

/// Replaces the bytes that `part` has in `whole`, in a copy of that.
pub(crate) fn overwrite(copy: &mut [u8], whole: &[u8], part: &[u8], new: &[u8]) {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    copy[start..][..part.len()].copy_from_slice(new);
}

impl Scattered {
    pub(crate) fn of(piece: Range<Offset>) -> Scattered {
        let mut bytes = Scattered::default();
        bytes.push(piece);
        bytes
    }

    pub(crate) fn pieces(&self) -> usize {
        self.pieces.len()
    }

    pub(crate) fn push(&mut self, piece: Range<Offset>) {
        let len = (piece.end - piece.start) as u64;
        self.pieces.push((self.len, piece));
        self.len += len;
    }

    /// Gives the places of a part in the stream, in chunks that are small enough to hold.
    fn places(&self, part: Range<u64>) -> impl Iterator<Item = Range<Offset>> {
        let first = self.pieces.partition_point(|&(number, _)| number <= part.start).saturating_sub(1);
        let pieces = self.pieces[first..].iter().take_while(move |&&(number, _)| number < part.end);
        pieces.flat_map(move |(number, piece)| {
            let start = piece.start + part.start.saturating_sub(*number) as i64;
            let end = piece.end.min(piece.start + (part.end - number) as i64);
            (start..end).step_by(CHUNK).map(move |at| at..end.min(at + CHUNK as i64))
        })
    }
}

fn len(range: &Range<Offset>) -> usize {
    (range.end - range.start) as usize
}

impl Scrubber<'_, '_> {
    /// Reads a part up to its first hole.
    pub(crate) fn gather(&mut self, bytes: &Scattered, part: Range<u64>) -> Vec<u8> {
        let mut gathered = Vec::new();
        for place in bytes.places(part) {
            let chunk = self.editor.read(place.start, len(&place));
            gathered.extend_from_slice(chunk);
            if chunk.len() < len(&place) {
                break;
            }
        }
        gathered
    }

    pub(crate) fn scatter(&mut self, bytes: &Scattered, start: u64, mut new: &[u8]) {
        for place in bytes.places(start..start + new.len() as u64) {
            let (chunk, rest) = new.split_at(len(&place));
            self.editor.write(place.start, chunk);
            new = rest;
        }
    }

    /// Replaces a part by its pseudonym, whose first bytes give way to `head`. One that is not whole stays zeros.
    pub(crate) fn hide(&mut self, bytes: &Scattered, part: Range<u64>, head: &[u8]) {
        if part.end > bytes.len || !bytes.places(part.clone()).all(|place| self.editor.is_captured(&place)) {
            return;
        }
        let mut digest = self.policy.pseudonyms.digest();
        for place in bytes.places(part.clone()) {
            digest.update(self.editor.read(place.start, len(&place)));
        }
        let token = self.policy.pseudonyms.token(digest, part.end - part.start - head.len() as u64);
        self.scatter(bytes, part.start, head);
        let mut done = 0;
        let mut repeated = Vec::new();
        for place in bytes.places(part.start + head.len() as u64..part.end) {
            let phase = done % token.len();
            if repeated.len() < phase + len(&place) {
                repeated = token.repeat(len(&place) / token.len() + 2);
            }
            self.editor.write(place.start, &repeated[phase..][..len(&place)]);
            done += len(&place);
        }
    }
}
