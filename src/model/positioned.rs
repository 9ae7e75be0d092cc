//! Reads and writes a file at a given place, which the standard library offers on Unix alone.

#[cfg(unix)]
pub(crate) use std::os::unix::fs::FileExt;
#[cfg(not(unix))]
use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
};

/// These move the file's own position, so two threads must not use them on one file.
#[cfg(not(unix))]
pub(crate) trait FileExt {
    fn at(&self, place: u64) -> io::Result<&File>;

    fn read_at(&self, out: &mut [u8], place: u64) -> io::Result<usize> {
        self.at(place)?.read(out)
    }

    fn read_exact_at(&self, out: &mut [u8], place: u64) -> io::Result<()> {
        self.at(place)?.read_exact(out)
    }

    fn write_all_at(&self, bytes: &[u8], place: u64) -> io::Result<()> {
        self.at(place)?.write_all(bytes)
    }
}

#[cfg(not(unix))]
impl FileExt for File {
    fn at(mut self: &File, place: u64) -> io::Result<&File> {
        self.seek(SeekFrom::Start(place))?;
        Ok(self)
    }
}
