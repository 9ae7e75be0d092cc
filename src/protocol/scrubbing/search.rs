//! Finds the next frame after a hole or a fault, by the same proofs as `framing/chains.rs`.
//!
//! All later bytes are at hand here, so a chain must also hold up to the next hole. One inside a body breaks where
//! that body's frame ends.

use std::collections::BTreeSet;

use crate::model::Limits;
use crate::protocol::probe::Probe;
use crate::transport::spool::{Editor, Offset, Run};

/// A chain that is longer than RabbitMQ's default `frame_max` is believed.
const LONG_CHAIN: i64 = 128 << 10;
const USUAL_FRAME: usize = 4096;
const LONGEST_FRAME: usize = Limits::BUFFERED_FRAME + USUAL_FRAME;

fn probe_at(editor: &mut Editor<'_>, at: Offset, probe: &impl Fn(&[u8]) -> Probe) -> Probe {
    let mut len = USUAL_FRAME;
    loop {
        let bytes = editor.read(at, len);
        match probe(bytes) {
            Probe::Partial { .. } if bytes.len() == len && len < LONGEST_FRAME => len = LONGEST_FRAME.min(len * 8),
            Probe::Partial { .. } if bytes.len() == len => return Probe::No,
            verdict => return verdict,
        }
    }
}

impl Editor<'_> {
    /// The bytes before `due` are known to belong to a message that has begun.
    pub(crate) fn find_frame(&mut self, from: Offset, due: Offset, probe: impl Fn(&[u8]) -> Probe) -> Option<Offset> {
        let mut next = from;
        // A chain that gets to one of these fails as an earlier one did.
        let mut tried = BTreeSet::new();
        loop {
            let start = self.stream.next_captured(next)?;
            let run = self.stream.run_at(start)?;
            next = start + 1;
            if !tried.remove(&start) && self.is_chain(start, run, due, &probe, &mut tried) {
                return Some(start);
            }
        }
    }

    fn is_chain(
        &mut self,
        start: Offset,
        run: Run,
        due: Offset,
        probe: &impl Fn(&[u8]) -> Probe,
        tried: &mut BTreeSet<Offset>,
    ) -> bool {
        let mut at = start;
        let mut is_telling = false;
        loop {
            match probe_at(self, at, probe) {
                Probe::No => return false,
                Probe::Partial { distinctive } => return is_telling || (distinctive && at >= due),
                Probe::Frame { len, distinctive, .. } => {
                    is_telling |= distinctive && at >= due;
                    at += len as i64;
                }
            }
            if at - start > LONG_CHAIN || at == run.end {
                return at - start > LONG_CHAIN || run.pushed || is_telling;
            }
            if !tried.insert(at) {
                return false;
            }
        }
    }
}
