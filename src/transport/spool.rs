//! TCP streams in temporary files, as they were captured and as they are rewritten.
//!
//! Any byte can be reached at any time, so a rewrite need not care for the order, size or number of the packets that
//! carried it. A byte that is not rewritten is 0.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io;
use std::ops::Range;

use crate::model::FileExt;

/// A stream's bytes are numbered from the first that was seen, so earlier ones are negative.
pub(crate) type Offset = i64;

const PAGE: i64 = 32 << 10;
const WINDOW: usize = 256 << 10;
/// An entry of a stream's maps takes about this many bytes.
const ENTRY_BYTES: usize = 48;

/// The two files have no names, and the same layout.
pub(crate) struct Spool {
    captured: File,
    rewritten: File,
    len: u64,
    /// The maps of all streams take this many bytes of memory.
    pub(crate) weight: usize,
}

#[derive(Default)]
pub(crate) struct SpooledStream {
    /// Each page of the stream lies here in the files.
    pages: BTreeMap<i64, u64>,
    /// These stretches were captured, by their starts. No two touch.
    runs: BTreeMap<Offset, Run>,
}

/// The end of a stretch without holes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    pub(crate) end: Offset,
    /// The sender had nothing more to write there.
    pub(crate) pushed: bool,
}

/// Cuts a range at the edges of pages. Gives each page, the place in it, and the part of the range.
fn pages(start: Offset, len: usize) -> impl Iterator<Item = (i64, u64, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let at = start + done as i64;
        let part = done..len.min(done + (PAGE - at.rem_euclid(PAGE)) as usize);
        done = part.end;
        (!part.is_empty()).then(|| (at.div_euclid(PAGE), at.rem_euclid(PAGE) as u64, part))
    })
}

impl SpooledStream {
    pub(crate) fn captured_bytes(&self) -> u64 {
        self.runs.iter().map(|(start, run)| (run.end - start) as u64).sum()
    }

    /// Gives the run that holds this byte.
    pub(crate) fn run_at(&self, at: Offset) -> Option<Run> {
        self.runs.range(..=at).next_back().map(|(_, &run)| run).filter(|run| run.end > at)
    }

    /// Gives the first captured byte from here on.
    pub(crate) fn next_captured(&self, at: Offset) -> Option<Offset> {
        self.run_at(at).map(|_| at).or_else(|| self.runs.range(at..).next().map(|(&start, _)| start))
    }

    fn add_run(&mut self, mut start: Offset, mut new: Run) {
        while let Some((&own, &old)) = self.runs.range(..=new.end).next_back().filter(|(_, old)| old.end >= start) {
            self.runs.remove(&own);
            start = start.min(own);
            if old.end >= new.end {
                new = old;
            }
        }
        self.runs.insert(start, new);
    }

    fn read(&self, file: &File, start: Offset, out: &mut [u8]) -> io::Result<()> {
        for (page, within, part) in pages(start, out.len()) {
            match self.pages.get(&page) {
                Some(place) => file.read_exact_at(&mut out[part], place + within)?,
                None => out[part].fill(0),
            }
        }
        Ok(())
    }

    fn write(&self, file: &File, start: Offset, bytes: &[u8]) -> io::Result<()> {
        for (page, within, part) in pages(start, bytes.len()) {
            if let Some(place) = self.pages.get(&page) {
                file.write_all_at(&bytes[part], place + within)?;
            }
        }
        Ok(())
    }
}

impl Spool {
    pub(crate) fn new() -> io::Result<Spool> {
        Ok(Spool { captured: tempfile::tempfile()?, rewritten: tempfile::tempfile()?, len: 0, weight: 0 })
    }

    /// Adds a segment. Where it overlaps earlier ones, their bytes stay.
    pub(crate) fn add(
        &mut self,
        stream: &mut SpooledStream,
        start: Offset,
        data: &[u8],
        pushed: bool,
    ) -> io::Result<()> {
        if data.is_empty() {
            return Ok(());
        }
        self.weight -= (stream.pages.len() + stream.runs.len()) * ENTRY_BYTES;
        for (page, ..) in pages(start, data.len()) {
            if let Entry::Vacant(new) = stream.pages.entry(page) {
                new.insert(self.len);
                self.len += PAGE as u64;
            }
        }
        let end = start + data.len() as i64;
        let mut at = start;
        while at < end {
            let hole_end = stream.next_captured(at).unwrap_or(end).min(end);
            stream.write(&self.captured, at, &data[(at - start) as usize..(hole_end - start) as usize])?;
            at = stream.run_at(hole_end).map_or(end, |run| run.end);
        }
        stream.add_run(start, Run { end, pushed });
        self.weight += (stream.pages.len() + stream.runs.len()) * ENTRY_BYTES;
        Ok(())
    }

    /// This comes after the last segment.
    pub(crate) fn seal(&self) -> io::Result<()> {
        self.rewritten.set_len(self.len)
    }

    pub(crate) fn read_rewritten(&self, stream: &SpooledStream, start: Offset, out: &mut [u8]) -> io::Result<()> {
        stream.read(&self.rewritten, start, out)
    }
}

/// Reads one stream and writes its rewrite, both through buffers. After an error nothing more is read.
pub(crate) struct Editor<'a> {
    spool: &'a Spool,
    pub(crate) stream: &'a SpooledStream,
    window: (Offset, Vec<u8>),
    unwritten: (Offset, Vec<u8>),
    /// Nothing from here on has gone to the file.
    flushed_until: Offset,
    written: u64,
    error: Option<io::Error>,
}

impl<'a> Editor<'a> {
    pub(crate) fn new(spool: &'a Spool, stream: &'a SpooledStream) -> Editor<'a> {
        let empty = || (Offset::MIN / 2, Vec::new());
        Editor {
            spool,
            stream,
            window: empty(),
            unwritten: empty(),
            flushed_until: Offset::MIN,
            written: 0,
            error: None,
        }
    }

    /// Gives `len` bytes, or fewer if a hole comes first.
    pub(crate) fn read(&mut self, at: Offset, len: usize) -> &[u8] {
        let Some(run) = self.stream.run_at(at).filter(|_| self.error.is_none()) else { return &[] };
        let available = (run.end - at) as usize;
        let len = len.min(available);
        let (start, window) = &mut self.window;
        if at < *start || at + len as i64 > *start + window.len() as i64 {
            *start = at;
            window.resize(available.min(WINDOW.max(2 * len)), 0);
            if let Err(error) = self.stream.read(&self.spool.captured, at, window) {
                self.error = Some(error);
                return &[];
            }
        }
        &window[(at - *start) as usize..][..len]
    }

    pub(crate) fn is_captured(&self, range: &Range<Offset>) -> bool {
        range.is_empty() || self.stream.run_at(range.start).is_some_and(|run| run.end >= range.end)
    }

    /// Each byte must be written once at most.
    pub(crate) fn write(&mut self, at: Offset, bytes: &[u8]) {
        self.written += bytes.len() as u64;
        let (start, buffer) = &self.unwritten;
        let end = start + buffer.len() as i64;
        // The zeros of a stretch that is skipped must not land on what has been written before.
        let may_join = at >= *start && at - start <= WINDOW as i64 && (at <= end || end >= self.flushed_until);
        if !may_join {
            self.flush();
            self.unwritten.0 = at;
        }
        let (start, buffer) = &mut self.unwritten;
        let place = (at - *start) as usize;
        buffer.resize(buffer.len().max(place + bytes.len()), 0);
        buffer[place..][..bytes.len()].copy_from_slice(bytes);
    }

    /// Lets up to `len` bytes stay as they are.
    pub(crate) fn keep(&mut self, at: Offset, len: usize) {
        let bytes = self.read(at, len).to_vec();
        self.write(at, &bytes);
    }

    fn flush(&mut self) {
        let (start, buffer) = &mut self.unwritten;
        self.error = self.error.take().or(self.stream.write(&self.spool.rewritten, *start, buffer).err());
        self.flushed_until = self.flushed_until.max(*start + buffer.len() as i64);
        buffer.clear();
    }

    /// Gives the number of bytes that were written.
    pub(crate) fn finish(mut self) -> io::Result<u64> {
        self.flush();
        self.error.map_or(Ok(self.written), Err)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const LEN: usize = 600_000;
    const START: Offset = -1000;

    proptest! {
        #![proptest_config(crate::model::seeded(16))]

        /// The models are plain arrays.
        #[test]
        fn the_first_bytes_stay_and_edits_come_in_any_order(
            segments in vec((0..LEN - 90_000, 1..90_000usize), 1..30),
            blocks in Just(Vec::from_iter(0..60usize)).prop_shuffle(),
        ) {
            let mut spool = Spool::new()?;
            let mut stream = SpooledStream::default();
            let mut captured = vec![0; LEN];
            for (value, (at, len)) in (1..).zip(segments) {
                spool.add(&mut stream, START + at as i64, &vec![value; len], false)?;
                captured[at..at + len].iter_mut().filter(|byte| **byte == 0).for_each(|byte| *byte = value);
            }
            spool.seal()?;
            prop_assert_eq!(stream.captured_bytes(), captured.iter().filter(|&&byte| byte > 0).count() as u64);
            let mut editor = Editor::new(&spool, &stream);
            let mut expected = vec![0; LEN];
            for at in blocks[..45].iter().map(|block| block * 10_000) {
                editor.keep(START + at as i64, 10_000);
                let len = captured[at..at + 10_000].iter().take_while(|&&byte| byte > 0).count();
                expected[at..at + len].copy_from_slice(&captured[at..at + len]);
            }
            editor.finish()?;
            let mut rewritten = vec![1; LEN];
            spool.read_rewritten(&stream, START, &mut rewritten)?;
            prop_assert!(rewritten == expected);
        }
    }
}
