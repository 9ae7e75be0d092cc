//! Writes the packets of the chosen connections.

use std::io::{self, Write};

use super::account::Account;
use super::choice::Choice;
use super::comments::Commentary;
use super::flows::Flows;
use super::packets::Visitor;
use super::survey::{Found, spool_error};
use crate::capture::{Packet, PcapngWriter, SCRUBBED};
use crate::transport::packet::anatomy::{Anatomy, Tcp};

pub(super) struct Writing<'a, W> {
    flows: Flows,
    found: Found,
    commentary: Commentary<'a>,
    writer: PcapngWriter<W>,
    packets: u64,
    has_keys: bool,
}

impl<'a, W: Write> Writing<'a, W> {
    pub(super) fn new(choice: &'a Choice, found: Found, out: W) -> io::Result<Writing<'a, W>> {
        let is_scrubbed = choice.is_scrubbed || found.spool.is_some();
        let mut writer = PcapngWriter::new(out, is_scrubbed.then_some(SCRUBBED))?;
        if let Some(snapshot) = choice.names.snapshot(choice.connections.values().map(|chosen| &*chosen.client))? {
            writer.snapshot(&snapshot)?;
        }
        let commentary = choice.comments.by_packet();
        Ok(Writing { flows: Flows::new(choice), found, commentary, writer, packets: 0, has_keys: false })
    }

    pub(super) fn finish(mut self, account: &mut Account) -> io::Result<()> {
        account.packets = self.packets;
        account.has_keys = self.has_keys;
        self.writer.get_mut().flush()
    }
}

impl<W: Write> Visitor for Writing<'_, W> {
    fn segment(&mut self, _: &Packet, anatomy: &Anatomy, tcp: &Tcp, data: &mut [u8]) -> io::Result<bool> {
        let Some(position) = self.flows.locate(tcp) else { return Ok(false) };
        let Some(flow) = self.found.flows.get(position.flow).filter(|flow| flow.is_chosen) else { return Ok(false) };
        if let Some(spool) = &self.found.spool {
            let stream = &flow.streams[position.side];
            let read = |data: &mut [u8]| spool.read_rewritten(stream, position.offset, &mut data[tcp.payload.clone()]);
            anatomy.rewrite(data, read).map_err(spool_error)?;
        }
        Ok(true)
    }

    fn rewrites(&self) -> bool {
        self.found.spool.is_some()
    }

    fn key_log(&mut self, lines: &[u8]) -> io::Result<()> {
        let lines = self.found.keys.pick(lines);
        if lines.is_empty() || self.rewrites() {
            return Ok(());
        }
        self.has_keys = true;
        self.writer.key_log(&lines)
    }

    fn wanted(&mut self, packet: &Packet, data: &[u8]) -> io::Result<()> {
        self.packets += 1;
        let comment = self.commentary.on((packet.file, packet.number), self.packets);
        // One file has one clock, so the others' times are corrected.
        self.writer.packet(&Packet { time: packet.corrected_time(), ..packet.clone() }, data, comment.as_deref())
    }
}
