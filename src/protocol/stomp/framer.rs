//! Cuts one direction of a STOMP connection into frames. A head is gathered when it spans segments, and a body
//! streams through.

use memchr::memchr;

use super::wire::frame::{Command, Head, end_of_head};
use crate::model::Limits;
use crate::protocol::body::Body;
use crate::protocol::framer;
use crate::protocol::framer::Output;
use crate::protocol::passing::{Passed, Passing};
use crate::transport::tcp::Gap;

const MOST_HEADERS: usize = 1 << 14;
/// This much of the body of an ERROR is kept, for its first line.
const KEPT_OF_ERRORS: usize = 512;

#[derive(Debug)]
pub(crate) struct Raw {
    pub(super) passed: Box<Passed>,
    /// The client speaks 1.0, in which RabbitMQ drops the spaces before a header's value.
    pub(super) is_padded: bool,
}

#[derive(Default)]
pub(crate) struct Framer {
    gathered: Vec<u8>,
    /// The flag says whether the body has a `content-length`.
    passing: Option<(Passing, bool)>,
    is_padded: bool,
}

impl Framer {
    fn begin(
        &mut self,
        head: &Head<'_>,
        bytes: &[u8],
        following: &[u8],
        out: &mut Output<'_, Raw>,
    ) -> Result<(), &'static str> {
        if head.command.sender() != out.origin.from {
            return Err("its command is one that only the other peer sends");
        }
        let kept = match head.command {
            Command::Send | Command::Message => out.origin.kept_body_bytes,
            Command::Error => KEPT_OF_ERRORS,
            Command::Connect => {
                self.is_padded = head.headers.get(b"accept-version").is_none_or(|versions| versions == b"1.0");
                0
            }
            _ => 0,
        };
        let size = head.content_length.or_else(|| memchr(0, following).map(|len| len as u64));
        let body = size.map_or_else(|| Body::of_unknown_size(kept), |size| Body::new(size, kept));
        self.passing = Some((Passing::new(&bytes[..head.len], body, following.len()), head.content_length.is_some()));
        Ok(())
    }

    fn head(&mut self, data: &[u8], out: &mut Output<'_, Raw>) -> Result<usize, &'static str> {
        let data_in_limit = &data[..data.len().min(Limits::BUFFERED_CONTROL - self.gathered.len())];
        if self.gathered.is_empty() {
            if let Some(head) = Head::parse(data_in_limit, MOST_HEADERS)? {
                self.begin(&head, data, &data[head.len..], out)?;
                return Ok(head.len);
            }
        } else if data_in_limit.is_empty() {
            return Err("its headers are over the limit");
        }
        let before = self.gathered.len();
        let mut gathered = std::mem::take(&mut self.gathered);
        gathered.extend_from_slice(data_in_limit);
        let has_ended = end_of_head(&gathered[before.saturating_sub(2)..]).is_some();
        let parsed =
            if has_ended { Head::parse(&gathered, MOST_HEADERS) } else { Command::parse(&gathered).map(|_| None) };
        let used = parsed.and_then(|head| {
            let Some(head) = head else { return Ok(None) };
            self.begin(&head, &gathered, &data[head.len - before..], out)?;
            Ok(Some(head.len - before))
        });
        if used.is_err() {
            gathered.truncate(before);
        }
        if !matches!(used, Ok(Some(_))) {
            self.gathered = gathered;
        }
        Ok(used?.unwrap_or(data_in_limit.len()))
    }

    fn report(&mut self, is_whole: bool, out: &mut Output<'_, Raw>) {
        let Some((passing, has_length)) = self.passing.take() else { return };
        let mut passed = Box::new(passing.finish());
        if !is_whole && !has_length {
            passed.body_size = None;
            passed.body_hash = None;
        }
        out.frame(Raw { passed, is_padded: self.is_padded });
    }
}

impl framer::Framer for Framer {
    type Raw = Raw;

    fn step(&mut self, data: &[u8], out: &mut Output<'_, Raw>) -> Result<usize, &'static str> {
        let Some((passing, _)) = &mut self.passing else {
            let line_ends = data.iter().take_while(|byte| matches!(byte, b'\n' | b'\r')).count();
            if line_ends == 0 || !self.gathered.is_empty() {
                return self.head(data, out);
            }
            out.heartbeat();
            return Ok(line_ends);
        };
        let mut len = data.len();
        if passing.body.size().is_none()
            && let Some(last) = memchr(0, data)
        {
            passing.body.end_after(last as u64);
            len = last;
        }
        let used = passing.add(&data[..len]);
        match data.get(used) {
            None => Ok(used),
            Some(0) => {
                self.report(true, out);
                // RabbitMQ ends each frame with a newline, which is no heart-beat.
                Ok(used + 1 + usize::from(data.get(used + 1) == Some(&b'\n')))
            }
            Some(_) if used > 0 => Ok(used),
            Some(_) => {
                self.passing = None;
                Err("its body is longer than its content-length")
            }
        }
    }

    fn take_gathered(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.gathered)
    }

    fn gap(&mut self, gap: Gap, out: &mut Output<'_, Raw>) -> bool {
        match &mut self.passing {
            Some((passing, true)) if gap.len <= passing.body.remaining => {
                out.gap(gap, false);
                passing.body.lose(gap.len);
                true
            }
            _ => {
                self.abandon(out);
                out.gap(gap, true);
                false
            }
        }
    }

    fn resume(&mut self) {}

    fn abandon(&mut self, out: &mut Output<'_, Raw>) {
        self.report(false, out);
        self.gathered = Vec::new();
    }

    fn shortfall(&self) -> usize {
        match &self.passing {
            Some((passing, true)) => usize::try_from(passing.body.remaining).unwrap_or(usize::MAX).saturating_add(1),
            Some((_, false)) => 1,
            None => usize::from(!self.gathered.is_empty()),
        }
    }

    fn buffered_bytes(&self) -> usize {
        self.gathered.len() + self.passing.as_ref().map_or(0, |(passing, _)| passing.buffered_bytes())
    }
}
