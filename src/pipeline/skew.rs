//! Estimates how far the clocks of several captures are apart, from the start of each.
//!
//! No message is delivered before it is published. So the least delay from a publish in one file to its
//! delivery in another bounds their difference from one side, and traffic the other way from the other.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::plan::Plan;
use crate::capture::{BATCH_BYTES, Files, Input, prefaced};
use crate::export::words::duration;
use crate::model::{Fingerprint, HashMap, Kind, MILLISECOND, Nanos, Timestamp};
use crate::protocol::{DecodeOptions, Framing, FramingOptions, Notice, What, decode};

const SAMPLED_BATCHES: usize = 64;
const SAMPLED_MESSAGES: usize = 20_000;
/// Two clocks are taken to differ by this much even when nothing shows it.
const LEAST_ERROR: Nanos = MILLISECOND;
const MOST_ERROR: Nanos = 250 * MILLISECOND;

#[derive(Debug, Default)]
pub(crate) struct Skews {
    /// Each file's clock is ahead by this much.
    pub(crate) ahead: Vec<Nanos>,
    /// The clocks may still differ by this much after correction.
    pub(crate) error: Nanos,
    pub(crate) remarks: Vec<String>,
}

#[derive(Default)]
struct Sample {
    brokers: BTreeSet<IpAddr>,
    /// A fingerprint that was published more than once has no time.
    published: HashMap<Fingerprint, Option<Timestamp>>,
    delivered: HashMap<Fingerprint, Timestamp>,
}

fn sample(path: &Path, plan: &Plan) -> Sample {
    let mut sample = Sample::default();
    let Ok(files) = Files::open(vec![(Input::Path(path.into()), 0)], BATCH_BYTES) else { return sample };
    let mut files = prefaced(Box::new(files), &plan.snapshots);
    let FramingOptions { limits, keys, .. } = plan.framing.clone();
    let mut framing = Framing::new(FramingOptions { limits, keys, ..Default::default() });
    let options = DecodeOptions::default();
    let batches = std::iter::from_fn(|| files.next_batch()).take(SAMPLED_BATCHES);
    for item in batches.flat_map(|batch| decode(framing.process(&batch), &options).items) {
        let message = match &item.what {
            What::Frame(_, decoded) => decoded.message(),
            What::Notice(Notice::Opened(opening)) => {
                sample.brokers.insert(opening.server.ip());
                continue;
            }
            _ => continue,
        };
        let Some(message) = message.filter(|_| !item.stamp.is_untimed) else { continue };
        match (message.identity, message.kind) {
            (Some(own), Kind::Publish) => {
                sample
                    .published
                    .entry(own.fingerprint)
                    .and_modify(|time| *time = None)
                    .or_insert(Some(item.stamp.time));
            }
            (Some(own), Kind::Deliver | Kind::Get) => {
                sample.delivered.entry(own.fingerprint).or_insert(item.stamp.time);
            }
            _ => {}
        }
        if sample.published.len() + sample.delivered.len() >= SAMPLED_MESSAGES {
            break;
        }
    }
    sample
}

/// Gives the least delay from a publish in `from` to its delivery in `to`. It takes two messages to show a delay, as
/// one lookalike from before the capture must not move a clock.
fn least_delay(from: &Sample, to: &Sample) -> Option<Nanos> {
    let delay = |(fingerprint, delivered): (&Fingerprint, &Timestamp)| {
        let published = (*from.published.get(fingerprint)?).filter(|_| !to.published.contains_key(fingerprint))?;
        Some(delivered.0.saturating_sub(published.0))
    };
    let mut delays: Vec<Nanos> = to.delivered.iter().filter_map(delay).collect();
    delays.sort_unstable();
    delays.windows(2).find(|pair| pair[1].saturating_sub(pair[0]) < MOST_ERROR).map(|pair| pair[0])
}

/// Estimates each file's skew. `paths` has `None` for an input that cannot be read twice. Files that show the same
/// brokers share a clock.
pub(crate) fn estimate(paths: &[Option<PathBuf>], names: &[String], plan: &Plan) -> Skews {
    let mut skews = Skews { ahead: vec![0; paths.len()], ..Skews::default() };
    if paths.len() < 2 {
        return skews;
    }
    let mut clocks: BTreeMap<BTreeSet<IpAddr>, (Vec<usize>, Sample)> = BTreeMap::new();
    for (chunk, paths) in paths.chunks(8).enumerate() {
        let samples: Vec<Sample> =
            paths.par_iter().map(|path| path.as_ref().map(|path| sample(path, plan)).unwrap_or_default()).collect();
        for (offset, sample) in samples.into_iter().enumerate().filter(|(_, sample)| !sample.brokers.is_empty()) {
            clocks.entry(sample.brokers.clone()).or_insert((Vec::new(), sample)).0.push(chunk * 8 + offset);
        }
    }
    let mut clocks: Vec<_> = clocks.into_values().collect();
    clocks.sort_by_key(|(files, _)| files[0]);
    for (place, (files, own)) in clocks.iter().enumerate().skip(1) {
        let mut least = Nanos::MIN;
        let mut most = Nanos::MAX;
        for (earlier_files, earlier) in &clocks[..place] {
            let base = skews.ahead[earlier_files[0]];
            if let Some(delay) = least_delay(earlier, own) {
                most = most.min(base.saturating_add(delay));
            }
            if let Some(delay) = least_delay(own, earlier) {
                least = least.max(base.saturating_sub(delay));
            }
        }
        skews.error = skews.error.max(LEAST_ERROR);
        if least <= 0 && 0 <= most {
            continue;
        }
        let width = most.saturating_sub(least).saturating_abs();
        let ahead = if width < MOST_ERROR {
            least.midpoint(most)
        } else if most < 0 {
            most
        } else {
            least
        };
        skews.error = skews.error.max(width.min(MOST_ERROR) / 2);
        for &file in files {
            skews.ahead[file] = ahead;
        }
        let how = if width < MOST_ERROR { "about" } else { "at least" };
        let way = if ahead > 0 { "ahead of" } else { "behind" };
        let (reference_files, _) = &clocks[0];
        let reference = &names[reference_files[0]];
        let name = &names[files[0]];
        let amount = duration(ahead.saturating_abs());
        skews.remarks.push(format!(
            "The clock of {name} is {how} {amount} {way} that of {reference}; order and latencies allow for it."
        ));
    }
    skews
}
