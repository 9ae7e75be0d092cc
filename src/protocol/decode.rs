//! The parallel parsing stage: a pure function from a batch of frames to owned values.

use std::sync::Arc;

use super::decoding::{Decoding, Fault};
use super::item::{Item, Notice, What};
use super::table::{self, Decoded, RawBatch};
use crate::filter::Inspection;
use crate::model::Health;
use crate::topology::Snapshot;

#[derive(Clone, Debug)]
pub(crate) struct DecodeOptions {
    /// These claims name an OAuth 2 token's user, best first.
    pub(crate) user_claims: Vec<String>,
    pub(crate) inspection: Inspection,
}

impl DecodeOptions {
    pub(crate) const USER_CLAIMS: [&str; 3] = ["preferred_username", "sub", "client_id"];
}

impl Default for DecodeOptions {
    fn default() -> DecodeOptions {
        DecodeOptions {
            user_claims: DecodeOptions::USER_CLAIMS.map(String::from).into(),
            inspection: Inspection::default(),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct DecodedBatch {
    pub(crate) snapshots: Vec<Arc<Snapshot>>,
    pub(crate) items: Vec<Item<Decoded>>,
    pub(crate) health: Health,
}

pub(crate) fn decode(batch: RawBatch, options: &DecodeOptions) -> DecodedBatch {
    let mut decoded = DecodedBatch {
        snapshots: batch.snapshots,
        items: Vec::with_capacity(batch.items.len()),
        health: Health::default(),
    };
    let mut decoding = Decoding::new(&batch.bytes, &options.user_claims);
    for Item { slot, stamp, what } in batch.items {
        let what = match what {
            What::Frame(from, raw) => {
                let frame = raw.decode(from, &mut decoding);
                if let Some(Fault { reason, hides_frames }) = decoding.fault.take() {
                    let what = What::Notice(Notice::Malformed { from, reason, hides_frames });
                    decoded.items.push(Item { slot, stamp, what });
                }
                let Some(mut frame) = frame else { continue };
                if let Some(message) = frame.message_mut() {
                    options.inspection.apply(message, &mut decoded.health);
                }
                What::Frame(from, frame)
            }
            What::Heartbeat(from) => What::Heartbeat(from),
            What::Copy(mut frame) => {
                table::blank_secrets(&mut frame);
                What::Copy(frame)
            }
            What::Notice(notice) => What::Notice(notice),
        };
        decoded.items.push(Item { slot, stamp, what });
    }
    decoded
}
