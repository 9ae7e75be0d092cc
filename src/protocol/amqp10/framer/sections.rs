//! The sections of a 1.0 message on their way past. The body is hashed; the others are kept whole.

use memchr::memmem;

use crate::model::Limits;
use crate::protocol::amqp10::raw::{BodyKind, Transferred};
use crate::protocol::amqp10::wire::frame::LONGEST_HEAD;
use crate::protocol::amqp10::wire::spec::Composite;
use crate::protocol::amqp10::wire::value::Head;
use crate::protocol::body;
use crate::protocol::body::Body;

const USUAL_MESSAGE: usize = 448;
/// This much of a body that is a value is always kept: it can be shown only whole, and may be a request to the broker.
const KEPT_OF_VALUES: usize = 64 << 10;
/// In the sections before a body, these announce a token: to `$cbs`, to Azure's management, and to RabbitMQ's.
const TOKEN_MARKS: [&[u8]; 3] = [b"put-token", b"security_token", b"/auth/tokens"];

pub(crate) struct Sections {
    message: Box<Transferred>,
    state: State,
    /// The hash covers the body's sections so far. It is `None` before the first, and `Some(None)` if one was not
    /// captured whole.
    hash: Option<Option<u128>>,
    /// Sections after the body are kept apart until the end, so that the body moves only once.
    footer: Vec<u8>,
}

enum State {
    /// A section is about to begin, and these bytes of its head have come.
    Between(Vec<u8>),
    /// A section other than the body has `left` bytes to go.
    Kept {
        left: usize,
    },
    Body(Body),
    Lost,
    Malformed,
}

fn announces_token(sections: &[u8]) -> bool {
    // One quick pass rules out nearly every message.
    static TOKEN: std::sync::LazyLock<memmem::Finder<'_>> = std::sync::LazyLock::new(|| memmem::Finder::new(b"token"));
    TOKEN.find(sections).is_some() && TOKEN_MARKS.iter().any(|mark| memmem::find(sections, mark).is_some())
}

impl Sections {
    pub(crate) fn new(is_secret: bool) -> Sections {
        let message =
            Box::new(Transferred { bytes: Vec::with_capacity(USUAL_MESSAGE), is_secret, ..Transferred::default() });
        Sections { message, state: State::Between(Vec::new()), hash: None, footer: Vec::new() }
    }

    /// Takes a message of this size that has no sections, and so is all body.
    pub(crate) fn bare(len: usize, kept_body_bytes: usize) -> Sections {
        let mut sections = Sections::new(false);
        sections.begin_body(BodyKind::Data, &[], len, kept_body_bytes);
        sections
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        let body = if let State::Body(body) = &self.state { body.buffered_bytes() } else { 0 };
        self.message.bytes.len() + self.footer.len() + body
    }

    /// Says whether no section has begun.
    pub(super) fn is_blank(&self) -> bool {
        self.message.bytes.is_empty() && self.message.body_size.is_none()
    }

    pub(super) fn may_be_shown(&self) -> bool {
        let Transferred { bytes, body_start, is_secret, .. } = &*self.message;
        !is_secret && !matches!(self.state, State::Lost | State::Malformed) && !announces_token(&bytes[..*body_start])
    }

    /// Reads the next bytes of the message. Returns `false` once they turn out not to be sections.
    pub(crate) fn feed(&mut self, mut data: &[u8], kept_body_bytes: usize) -> bool {
        while !data.is_empty() {
            let used = match &mut self.state {
                State::Between(gathered) => {
                    let mut head = std::mem::take(gathered);
                    let before = head.len();
                    let piece = &data[..data.len().min(LONGEST_HEAD - before)];
                    if before > 0 {
                        head.extend_from_slice(piece);
                    }
                    self.begin(if before > 0 { &head } else { piece }, kept_body_bytes) - before
                }
                State::Kept { left } => {
                    let used = data.len().min(*left);
                    *left -= used;
                    self.keep(&data[..used]);
                    used
                }
                State::Body(body) => {
                    let used = data.len().min(body.remaining as usize);
                    body.add(&data[..used], &mut self.message.bytes);
                    used
                }
                State::Lost | State::Malformed => break,
            };
            data = &data[used..];
            self.end_section();
        }
        !matches!(self.state, State::Malformed)
    }

    /// Begins a section, and returns how many of the bytes that has used.
    fn begin(&mut self, bytes: &[u8], kept_body_bytes: usize) -> usize {
        let head = match Head::parse(bytes) {
            Ok(Some(head)) if head.composite.is_some_and(Composite::is_section) => head,
            Ok(None) if bytes.len() < LONGEST_HEAD && bytes[0] == 0 => {
                self.state = State::Between(bytes.into());
                return bytes.len();
            }
            _ => {
                self.state = State::Malformed;
                return bytes.len();
            }
        };
        let encoded = &bytes[..head.len];
        match head.composite {
            Some(Composite::Data) => self.begin_body(BodyKind::Data, &[], head.data_len, kept_body_bytes),
            Some(Composite::Value) => self.begin_body(BodyKind::Value, encoded, head.data_len, kept_body_bytes),
            Some(Composite::Sequence) => self.begin_body(BodyKind::Sequence, encoded, head.data_len, kept_body_bytes),
            _ if self.message.body_start + self.footer.len() + head.data_len > Limits::BUFFERED_FRAME => {
                self.state = State::Malformed
            }
            own if self.hash.is_some() && own != Some(Composite::Footer) => self.state = State::Malformed,
            _ => {
                self.keep(encoded);
                self.state = State::Kept { left: head.data_len };
            }
        }
        head.len
    }

    fn keep(&mut self, bytes: &[u8]) {
        if self.hash.is_some() {
            self.footer.extend_from_slice(bytes);
            return;
        }
        self.message.bytes.extend_from_slice(bytes);
        self.message.body_start += bytes.len();
    }

    fn begin_body(&mut self, kind: BodyKind, head: &[u8], data_len: usize, kept_body_bytes: usize) {
        let message = &mut *self.message;
        let size = (head.len() + data_len) as u64;
        if self.hash.is_none() {
            message.is_secret |= announces_token(&message.bytes);
            message.body_kind = kind;
        }
        let room = match kind {
            _ if message.is_secret || self.hash == Some(None) => 0,
            BodyKind::Data => kept_body_bytes,
            _ => kept_body_bytes.saturating_add(LONGEST_HEAD).max(KEPT_OF_VALUES),
        };
        let mut body = Body::new(size, room.saturating_sub(message.bytes.len() - message.body_start));
        if !head.is_empty() {
            body.add(head, &mut message.bytes);
        }
        *message.body_size.get_or_insert(0) += size;
        self.state = State::Body(body);
    }

    fn end_section(&mut self) {
        match &self.state {
            State::Body(body) if body.remaining == 0 => {
                let chain = |(earlier, own): (u128, u128)| {
                    body::hash([earlier.to_le_bytes(), own.to_le_bytes()].as_flattened())
                };
                self.hash = Some(self.hash.map_or(body.hash(), |earlier| earlier.zip(body.hash()).map(chain)));
            }
            State::Kept { left: 0 } => {}
            _ => return,
        }
        self.state = State::Between(Vec::new());
    }

    pub(crate) fn lose(&mut self, len: usize) {
        match &mut self.state {
            State::Body(body) if len as u64 <= body.remaining => body.lose(len as u64),
            _ => self.state = State::Lost,
        }
        self.end_section();
    }

    /// Ends the message. `is_whole` says that the sender has marked this as all of it. Also says why it is
    /// malformed, if it is.
    pub(crate) fn finish(mut self, is_whole: bool) -> (Box<Transferred>, Option<&'static str>) {
        let mut fault = None;
        match self.state {
            State::Between(head) if head.is_empty() && is_whole => {
                self.message.body_hash = self.hash.unwrap_or_else(|| Some(body::hash(&[])));
                self.message.body_size.get_or_insert(0);
            }
            State::Lost => {}
            State::Malformed => fault = Some("its message is not made of sections"),
            _ if is_whole => fault = Some("its message ends inside a section"),
            _ => {}
        }
        if !self.footer.is_empty() {
            let start = self.message.body_start;
            self.message.body_start += self.footer.len();
            self.message.bytes.splice(start..start, self.footer);
        }
        (self.message, fault)
    }
}
