//! The part of a body that a record keeps, and what may be done to it.

use super::Message;
use super::form::{Form, Withholding};
use crate::model::Limits;

/// The start of a body, as it is shown.
pub(crate) enum Body<'a> {
    Text(&'a str),
    Binary(&'a [u8]),
}

impl Message {
    pub(crate) fn kept_body(&self) -> &[u8] {
        &self.bytes[self.body_start as usize..]
    }

    /// Says whether the first `len` kept bytes are less than the whole body.
    pub(crate) fn is_cut_at(&self, len: usize) -> bool {
        self.decoded_size.or(self.body_size).is_none_or(|size| (len as u64) < size)
    }

    /// Gives up to `limit` bytes of the body, and whether there is more. Text is cut at a character's edge.
    pub(crate) fn body(&self, limit: usize) -> (Body<'_>, bool) {
        let kept = self.kept_body();
        let bytes = &kept[..kept.len().min(limit)];
        let cut = self.is_cut_at(bytes.len());
        let body = match simdutf8::compat::from_utf8(bytes) {
            Ok(text) => Body::Text(text),
            Err(error) if cut && error.error_len().is_none() => {
                Body::Text(str::from_utf8(&bytes[..error.valid_up_to()]).unwrap_or_default())
            }
            Err(_) => Body::Binary(bytes),
        };
        (body, cut)
    }

    /// Parses the body, if all of it is kept and it is JSON of a size that is safe to hold as a tree.
    pub(crate) fn json_body(&self) -> Option<serde_json::Value> {
        let body = self.kept_body();
        if body.len() > Limits::JSON_BODY || self.is_cut_at(body.len()) {
            return None;
        }
        serde_json::from_slice(body).ok()
    }

    pub(crate) fn rewrite_body(&mut self, form: Form, body: &[u8]) {
        self.form = form;
        self.decoded_size = Some(body.len() as u64);
        self.replace_body(body);
    }

    pub(crate) fn withheld(&self) -> Option<&'static str> {
        if let Form::Withheld(reason) = self.form { Some(reason.name()) } else { None }
    }

    pub(crate) fn withhold(&mut self, reason: Withholding) {
        self.form = Form::Withheld(reason);
        self.cut_body(0);
    }

    pub(crate) fn cut_body(&mut self, len: usize) {
        if self.kept_body().len() > len {
            self.bytes.truncate(self.body_start as usize + len);
            self.bytes.shrink_to_fit();
        }
    }

    pub(crate) fn replace_body(&mut self, body: &[u8]) {
        self.bytes.truncate(self.body_start as usize);
        self.bytes.extend_from_slice(body);
    }
}
