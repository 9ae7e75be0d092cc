//! The extension permessage-deflate (RFC 7692), for one direction.
//!
//! A message may refer to the 32 KiB before it. After a gap the inflater starts with no history, so a message that
//! needs what was lost fails, and one that does not is read. That also serves a sender that keeps no history, whatever
//! was agreed.

use flate2::{Decompress, FlushDecompress, Status};

use crate::model::Limits;
use crate::transport::tcp::Cause;

/// A sender leaves these bytes off the end of each message.
const TAIL: [u8; 4] = [0, 0, 0xff, 0xff];

pub(super) const PIECE: usize = 4 << 10;
/// This is about what an inflater takes, with its history.
pub(super) const BYTES: usize = 44 << 10;

pub(super) struct Inflater {
    state: Decompress,
    /// The message in hand has come to so many bytes.
    len: usize,
    /// The message had a final block, so the next begins a new stream.
    has_ended: bool,
}

impl Inflater {
    pub(super) fn new() -> Inflater {
        Inflater { state: Decompress::new(false), len: 0, has_ended: false }
    }

    /// Hands on what the next bytes of a message stand for, piece by piece.
    pub(super) fn add(&mut self, mut packed: &[u8], take: &mut impl FnMut(&[u8])) -> Result<(), Cause> {
        let mut piece = [0; PIECE];
        while !self.has_ended {
            let before = (self.state.total_in(), self.state.total_out());
            let status =
                self.state.decompress(packed, &mut piece, FlushDecompress::Sync).map_err(|_| Cause::Unreadable)?;
            let used = (self.state.total_in() - before.0) as usize;
            let made = (self.state.total_out() - before.1) as usize;
            packed = &packed[used..];
            self.len += made;
            if self.len > Limits::UNPACKED {
                return Err(Cause::Limit);
            }
            if made > 0 {
                take(&piece[..made]);
            }
            self.has_ended = status == Status::StreamEnd;
            if made < PIECE && (packed.is_empty() || used + made == 0) {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn end_message(&mut self, take: &mut impl FnMut(&[u8])) -> Result<(), Cause> {
        self.add(&TAIL, take)?;
        if std::mem::take(&mut self.has_ended) {
            self.state.reset(false);
        }
        self.len = 0;
        Ok(())
    }
}
