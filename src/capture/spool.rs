//! Batches that wait in order: the first in memory, and the rest in a file that has no name.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use super::batch::{Batch, Packet};
use crate::model::Timestamp;

/// A packet is described by this many numbers of 64 bits.
const PACKET_WORDS: usize = 6;

enum Place {
    Memory(Batch),
    /// The batch's bytes lie in the file from `offset` on, and its packets follow them.
    File {
        offset: u64,
        bytes: usize,
        packets: usize,
        idle_until: Option<Timestamp>,
    },
}

/// It takes the batches of a live source, which hold nothing but packets.
pub(crate) struct Spool {
    waiting: VecDeque<Place>,
    memory_bytes: usize,
    most_memory_bytes: usize,
    file: Option<File>,
    /// The file is this long, and this many batches in it have yet to be read. It starts anew when there are none.
    file_bytes: u64,
    filed: usize,
    most_file_bytes: u64,
    has_failed: bool,
}

fn weight(batch: &Batch) -> usize {
    size_of::<Batch>() + batch.bytes.len() + size_of_val(&batch.packets[..])
}

impl Spool {
    pub(crate) fn new(most_memory_bytes: usize, most_file_bytes: u64) -> Spool {
        Spool {
            waiting: VecDeque::new(),
            memory_bytes: 0,
            most_memory_bytes,
            file: None,
            file_bytes: 0,
            filed: 0,
            most_file_bytes,
            has_failed: false,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Says whether both memory and the file are used up. A batch is taken even then, but should not be given.
    pub(crate) fn is_full(&self) -> bool {
        self.memory_bytes >= self.most_memory_bytes && (self.has_failed || self.file_bytes >= self.most_file_bytes)
    }

    pub(crate) fn push(&mut self, mut batch: Batch) {
        if self.memory_bytes >= self.most_memory_bytes && !self.is_full() {
            match self.write(&batch) {
                Ok(place) => return self.waiting.push_back(place),
                Err(_) => self.has_failed = true,
            }
        }
        batch.bytes.shrink_to_fit();
        self.memory_bytes += weight(&batch);
        self.waiting.push_back(Place::Memory(batch));
    }

    pub(crate) fn pop(&mut self) -> Option<io::Result<Batch>> {
        match self.waiting.pop_front()? {
            Place::Memory(batch) => {
                self.memory_bytes -= weight(&batch);
                Some(Ok(batch))
            }
            Place::File { offset, bytes, packets, idle_until } => {
                let batch = self.read(offset, bytes, packets).map(|batch| Batch { idle_until, ..batch });
                self.filed -= 1;
                if self.filed == 0 {
                    self.file = None;
                    self.file_bytes = 0;
                    self.has_failed = false;
                }
                Some(batch)
            }
        }
    }

    fn write(&mut self, batch: &Batch) -> io::Result<Place> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let mut described = Vec::with_capacity(batch.packets.len() * PACKET_WORDS * 8);
        for Packet { time, number, link, wire_len, range, .. } in &batch.packets {
            let words: [u64; PACKET_WORDS] =
                [time.0 as u64, *number, (*link).into(), (*wire_len).into(), range.start as u64, range.end as u64];
            described.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
        }
        let offset = file.seek(SeekFrom::Start(self.file_bytes))?;
        file.write_all(&batch.bytes)?;
        file.write_all(&described)?;
        self.file_bytes += (batch.bytes.len() + described.len()) as u64;
        self.filed += 1;
        Ok(Place::File { offset, bytes: batch.bytes.len(), packets: batch.packets.len(), idle_until: batch.idle_until })
    }

    fn read(&mut self, offset: u64, len: usize, count: usize) -> io::Result<Batch> {
        let file = self.file.as_mut().ok_or(io::ErrorKind::NotFound)?;
        let mut bytes = vec![0; len];
        let mut described = vec![[[0; 8]; PACKET_WORDS]; count];
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut bytes)?;
        file.read_exact(described.as_flattened_mut().as_flattened_mut())?;
        let packet = |words: [[u8; 8]; PACKET_WORDS]| {
            let [time, number, link, wire_len, start, end] = words.map(u64::from_le_bytes);
            let range = start as usize..end as usize;
            let time = Timestamp(time as i64);
            Packet { time, skew: 0, number, file: 0, link: link as u16, wire_len: wire_len as u32, range }
        };
        Ok(Batch { bytes, packets: described.into_iter().map(packet).collect(), ..Batch::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(number: u64) -> Batch {
        let mut batch = Batch { idle_until: Some(Timestamp(7)), ..Batch::default() };
        let packet =
            Packet { time: Timestamp(number as i64), skew: 0, number, file: 0, link: 1, wire_len: 9, range: 0..0 };
        batch.push(packet.clone(), &[number as u8; 600]);
        batch.push(packet, b"end");
        batch
    }

    #[test]
    fn batches_come_back_in_order_from_memory_and_file_until_both_are_full() {
        let mut spool = Spool::new(2000, 5000);
        let mut pushed = 0;
        for round in 0..3 {
            let first = pushed;
            while !spool.is_full() {
                spool.push(batch(pushed));
                pushed += 1;
            }
            assert!(spool.filed > 5 && spool.memory_bytes < 3000, "round {round}");
            for number in first..pushed {
                assert_eq!(format!("{:?}", spool.pop().unwrap().unwrap()), format!("{:?}", batch(number)));
            }
            assert!(spool.is_empty());
        }
    }
}
