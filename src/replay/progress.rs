//! The file by which a replay goes on after an interruption: a header, and then one byte for each send.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::model::FileExt;

const MAGIC: &str = "amqp-pcap replay 1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It has not been sent, or the broker has said that no queue took it.
    Left = 0,
    /// It may or may not have arrived.
    Sent = b'?' as isize,
    Confirmed = b'+' as isize,
}

pub(crate) struct Progress {
    file: File,
    path: PathBuf,
    header_len: u64,
    /// An earlier run has got so many sends confirmed, and has left so many in doubt.
    pub(crate) confirmed_before: u64,
    pub(crate) in_doubt_before: u64,
}

impl Progress {
    /// `hash` tells replays apart. With `restarts`, what an earlier run has done counts for nothing.
    pub(crate) fn open(path: &Path, hash: u128, restarts: bool) -> io::Result<Progress> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        file.try_lock().map_err(|_| io::Error::other("another replay is using it"))?;
        let header = format!("{MAGIC} {hash:032x}\n");
        let len = file.metadata()?.len();
        let mut start = vec![0; header.len().min(len as usize)];
        file.read_exact_at(&mut start, 0)?;
        if len > 0 && !start.starts_with(MAGIC.as_bytes()) {
            return Err(io::Error::other("it is not the state of a replay"));
        }
        if len == 0 || restarts {
            file.set_len(0)?;
            file.write_all_at(header.as_bytes(), 0)?;
        } else if start != header.as_bytes() {
            return Err(io::Error::other(
                "it is that of a replay with other messages or routes; --restart starts anew",
            ));
        }
        let header_len = header.len() as u64;
        let mut progress = Progress { file, path: path.into(), header_len, confirmed_before: 0, in_doubt_before: 0 };
        progress.count()?;
        Ok(progress)
    }

    fn count(&mut self) -> io::Result<()> {
        let mut chunk = vec![0; 64 << 10];
        let mut at = self.header_len;
        while let len @ 1.. = self.file.read_at(&mut chunk, at)? {
            let count = |stage: Stage| chunk[..len].iter().filter(|&&byte| byte == stage as u8).count() as u64;
            self.confirmed_before += count(Stage::Confirmed);
            self.in_doubt_before += count(Stage::Sent);
            at += len as u64;
        }
        Ok(())
    }

    pub(crate) fn is_confirmed(&self, number: u64) -> io::Result<bool> {
        let mut byte = [0];
        Ok(self.confirmed_before > 0
            && self.file.read_at(&mut byte, self.header_len + number)? == 1
            && byte == [Stage::Confirmed as u8])
    }

    /// It is not buffered, so it outlasts the process however that ends.
    pub(crate) fn set(&self, number: u64, stage: Stage) -> io::Result<()> {
        self.file.write_all_at(&[stage as u8], self.header_len + number)
    }

    /// The file stays only if there is something to go on with.
    pub(crate) fn finish(self, is_needed: bool) -> io::Result<()> {
        if is_needed { self.file.sync_data() } else { std::fs::remove_file(&self.path) }
    }
}
