//! A channel's publishes, until the broker confirms, returns, commits or refuses them.
//!
//! Confirm numbers are not on a publish; they are counted from `confirm.select`. Where that count is
//! lost it is worked out again: the broker cannot confirm what was not sent, so each confirm gives a
//! lower bound for the count, and the bound is exact whenever the broker has caught up.

use super::blame;
use super::blame::CloseCause;
use super::returns::Returns;
use super::sent::{Sent, digest};
use crate::model::{Message, Moment, Nanos, Outcome, Peer, SECOND};
use crate::outcome::{Ending, Ledger, REFUSAL_TIME, Recorder};
use crate::protocol::amqp091::decoded::CloseReason;
use crate::protocol::amqp091::wire::method::{Decision, Settlement};
use crate::protocol::session::ConnectionState;

/// A publish is remembered for this long on a channel that is not known to answer.
const MEMORY: Nanos = 5 * REFUSAL_TIME;
/// Only the newest runs are kept.
const MOST_RUNS: usize = 64;
const MOST_GUESSED_CONFIRMS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Unknown,
    Plain,
    Confirms,
    Transactions,
}

pub(super) struct Publishes {
    mode: Mode,
    seen_from_open: bool,
    /// The publishes without a final outcome are kept by their count on this channel, from 1.
    open: Ledger<Sent>,
    count: u64,
    /// There is always a run, and the newest is last. Each begins where a gap may have hidden publishes.
    runs: Vec<Run>,
    /// These confirms wait for a good estimate of the newest run's numbers.
    guessed: Vec<(Settlement, Moment)>,
    /// Publishes up to this count may have had their answer in a gap.
    doubted: u64,
    returns: Returns,
    /// One bit is set for each exchange, by hash, that has taken a publish from this channel.
    accepting: u64,
    /// The broker has closed the channel and ignores what still comes.
    refused: bool,
}

/// Publishes with no gap between them.
#[derive(Clone, Copy)]
struct Run {
    first: u64,
    /// A publish's confirm number is its count plus this.
    shift: Option<i64>,
    exact: bool,
}

/// An open publish that the broker's close may be about.
struct Suspect {
    count: u64,
    at: Moment,
    surely_fits: bool,
    /// Its exchange has taken other publishes.
    was_accepting: bool,
}

impl Publishes {
    pub(super) fn new(mode: Mode) -> Publishes {
        Publishes {
            mode,
            seen_from_open: mode == Mode::Plain,
            open: Ledger::default(),
            count: 0,
            runs: vec![Run { first: 1, shift: None, exact: false }],
            guessed: Vec::new(),
            doubted: 0,
            returns: Returns::default(),
            accepting: 0,
            refused: false,
        }
    }

    pub(super) fn mode(&self) -> Mode {
        self.mode
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn seen_from_open(&self) -> bool {
        self.seen_from_open
    }

    fn provisional(&self) -> Outcome {
        if matches!(self.mode, Mode::Confirms | Mode::Transactions) { Outcome::Pending } else { Outcome::Sent }
    }

    pub(super) fn publish(&mut self, mut message: Box<Message>, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        if self.refused {
            message.discarded = true;
            recorder.finished(message, Outcome::Sent);
            return;
        }
        message.transactional = self.mode == Mode::Transactions;
        let exchange_bit =
            message.exchange().unwrap_or_default().iter().fold(0u8, |sum, byte| sum.rotate_left(3) ^ byte);
        let digest = digest(&message);
        let returnable = message.mandatory != Some(false);
        let provisional = if state.unheard.is_some() { Outcome::Unknown } else { self.provisional() };
        self.count += 1;
        let is_unanswerable = provisional == Outcome::Sent && self.mode == Mode::Plain && !returnable;
        let receipt =
            if is_unanswerable { recorder.unanswerable(message) } else { recorder.unfinished(message, provisional) };
        self.open.insert(
            self.count,
            Sent { receipt, digest, exchange_bit: exchange_bit % 64, returnable, may_be_returned: false },
        );
        while let Some((count, oldest)) = self.open.first() {
            let is_stale =
                oldest.receipt.provisional != Outcome::Pending && recorder.moment() - oldest.receipt.at > MEMORY;
            if !is_stale && !recorder.is_crowded(self.open.len()) {
                break;
            }
            self.accepting |= 1 << oldest.exchange_bit;
            if let Some(oldest) = self.open.take(count) {
                recorder.forget(oldest.receipt);
            }
        }
    }

    /// Gives the publishes after count `since` a new provisional outcome in place of `old`.
    fn revise(&mut self, since: u64, old: Outcome, new: Outcome, recorder: &mut Recorder<'_>) {
        for (_, sent) in self.open.onward_mut(since + 1).filter(|(_, sent)| sent.receipt.provisional == old) {
            recorder.revise(&mut sent.receipt, new);
        }
    }

    pub(super) fn hear_broker(&mut self, recorder: &mut Recorder<'_>) {
        self.revise(self.doubted, Outcome::Unknown, self.provisional(), recorder);
    }

    pub(super) fn select_confirms(&mut self, recorder: &mut Recorder<'_>) {
        // Selecting again does not restart the count.
        if self.mode != Mode::Confirms {
            self.conclude_guess(recorder);
            self.runs = vec![Run { first: self.count + 1, shift: Some(-(self.count as i64)), exact: true }];
            self.mode = Mode::Confirms;
        }
    }

    pub(super) fn select_transactions(&mut self, recorder: &mut Recorder<'_>) {
        if self.mode == Mode::Plain {
            self.close_all(|_, sent| sent.receipt.provisional, recorder);
        }
        self.mode = Mode::Transactions;
    }

    pub(super) fn finish_transaction(
        &mut self,
        outcome: Outcome,
        published: u64,
        asked: Moment,
        recorder: &mut Recorder<'_>,
    ) -> u64 {
        let mut publishes = 0;
        while let Some((count, sent)) = self.open.take_first(published) {
            publishes += 1;
            // A gap since then may have held the end of its own transaction.
            let is_sure = outcome != Outcome::Unknown && count > self.doubted && count >= self.newest_run().first;
            if let Some(message) = recorder.peek(&sent.receipt) {
                message.committed_from = is_sure.then_some(asked);
            }
            let ending = if is_sure {
                Ending::answered(outcome, recorder.moment())
            } else {
                Ending::unanswered(Outcome::Unknown)
            };
            recorder.settle(sent.receipt, ending);
        }
        publishes
    }

    fn newest_run(&mut self) -> &mut Run {
        debug_assert!(!self.runs.is_empty(), "there is always a run");
        let last = self.runs.len() - 1;
        &mut self.runs[last]
    }

    pub(super) fn confirm(&mut self, settlement: Settlement, channel: u16, recorder: &mut Recorder<'_>) {
        if std::mem::replace(&mut self.mode, Mode::Confirms) != Mode::Confirms {
            self.revise(self.doubted, Outcome::Sent, Outcome::Pending, recorder);
        }
        let bound = settlement.tag.min(i64::MAX as u64 / 2) as i64 - self.count as i64;
        let run = self.newest_run();
        // A confirm beyond the count shows that the `confirm.select` in view was not the first.
        let is_new_guess = run.shift.is_none_or(|shift| run.exact && shift < bound);
        if run.shift.is_none_or(|shift| shift < bound) {
            run.shift = Some(bound);
            run.exact = false;
        }
        if is_new_guess {
            recorder.set_alarm(channel);
        } else if self.guessed.is_empty() {
            self.apply(settlement, recorder.moment(), recorder);
            return;
        }
        self.guessed.push((settlement, recorder.moment()));
        if self.guessed.len() == MOST_GUESSED_CONFIRMS {
            self.conclude_guess(recorder);
        }
    }

    pub(super) fn conclude_guess(&mut self, recorder: &mut Recorder<'_>) {
        for (settlement, at) in std::mem::take(&mut self.guessed) {
            self.apply(settlement, at, recorder);
        }
    }

    fn apply(&mut self, Settlement { tag, multiple, decision }: Settlement, at: Moment, recorder: &mut Recorder<'_>) {
        let tag = if tag == 0 && multiple { i64::MAX / 2 } else { tag.min(i64::MAX as u64 / 2) as i64 };
        let outcome = if decision == Decision::Ack { Outcome::Confirmed } else { Outcome::Nacked };
        for place in 0..self.runs.len() {
            let Run { first, shift: Some(shift), exact } = self.runs[place] else { continue };
            let last = self.runs.get(place + 1).map_or(self.count, |next| next.first - 1);
            let Some(named) = u64::try_from(tag - shift).ok().filter(|&named| named >= first) else { return };
            if named > last && !multiple {
                continue;
            }
            // An estimate that is off by one would pin a nack on the wrong publish.
            let is_trusted = exact || outcome == Outcome::Confirmed || self.open.len() == 1;
            while let Some(count) = self.next_covered(first..=last.min(named), named, multiple) {
                let Some(sent) = self.open.take(count) else { break };
                // In a gap it may have been returned; or nacked, which a later range does not undo.
                let is_sure = is_trusted
                    && !sent.may_be_returned
                    && (count > self.doubted || (count == named && !sent.returnable));
                self.accepting |= 1 << sent.exchange_bit;
                if exact {
                    self.returns.pass(count);
                }
                let ending = Ending { inferred: !exact, ..Ending::answered(outcome, at) };
                recorder.settle(sent.receipt, if is_sure { ending } else { Ending::unanswered(Outcome::Unknown) });
            }
            if named <= last {
                return;
            }
        }
    }

    fn next_covered(&self, range: std::ops::RangeInclusive<u64>, named: u64, multiple: bool) -> Option<u64> {
        let (count, _) = self.open.onward(if multiple { *range.start() } else { named }).next()?;
        range.contains(&count).then_some(count)
    }

    /// Ties a `basic.return` to its publish, and writes its record.
    pub(super) fn handle_return(&mut self, mut message: Box<Message>, recorder: &mut Recorder<'_>) {
        message.link = self.returns.link(&message, &mut self.open, self.mode == Mode::Confirms, recorder);
        recorder.finished(message, Outcome::Returned);
    }

    /// Returns the open publishes that the broker's close may be about.
    fn suspects(&self, close: &CloseReason, recorder: &mut Recorder<'_>) -> Vec<Suspect> {
        let (Some(text), Some(cause)) = (&close.text, CloseCause::of(close)) else { return Vec::new() };
        let suspect = |(count, sent): (u64, &Sent)| {
            let message = recorder.peek(&sent.receipt)?;
            let fits = if cause == CloseCause::Unfinished {
                Some(message.identity.is_none())
            } else {
                blame::fits(text, message)
            };
            let was_accepting = self.accepting >> sent.exchange_bit & 1 == 1;
            (fits != Some(false)).then_some(Suspect {
                count,
                at: sent.receipt.at,
                surely_fits: fits.is_some(),
                was_accepting,
            })
        };
        self.open.onward(0).filter_map(suspect).collect()
    }

    pub(super) fn is_suspected(&self, close: &CloseReason, recorder: &mut Recorder<'_>) -> bool {
        !self.suspects(close, recorder).is_empty()
    }

    /// Handles the broker's close of the channel or connection over an error. `is_alone` says that no other channel is
    /// suspected.
    pub(super) fn refuse(&mut self, close: &CloseReason, is_alone: bool, recorder: &mut Recorder<'_>) {
        self.conclude_guess(recorder);
        self.refused = true;
        let (Some(text), Some(cause)) = (&close.text, CloseCause::of(close)) else { return };
        let suspects = self.suspects(close, recorder);
        let now = recorder.moment();
        // An exchange that took earlier publishes has gone away, and nothing shows after which.
        let went_away = blame::names_only_exchange(text)
            && suspects.first().is_some_and(|first| first.was_accepting || now - first.at > SECOND);
        let culprit = match suspects[..] {
            _ if !is_alone => None,
            [Suspect { count, surely_fits: true, .. }] if cause != CloseCause::Commit => Some(count),
            [Suspect { count, surely_fits: true, .. }, ..]
                if cause == CloseCause::Publish && !went_away && blame::has_clue(text) =>
            {
                Some(count)
            }
            // With no packet missing, the first that is unfinished was sent so.
            [Suspect { count, .. }, ..] if cause == CloseCause::Unfinished && recorder.journal.health.gaps == 0 => {
                Some(count)
            }
            _ => None,
        };
        let Some(culprit) = culprit else {
            let recent = suspects.into_iter().filter(|own| cause == CloseCause::Commit || now - own.at <= REFUSAL_TIME);
            for sent in recent.filter_map(|own| self.open.take(own.count)) {
                recorder.settle(sent.receipt, Ending::unanswered(Outcome::Unknown));
            }
            return;
        };
        for (_, later) in self.open.onward(culprit) {
            if let Some(message) = recorder.peek(&later.receipt) {
                message.discarded = true;
            }
        }
        if let Some(sent) = self.open.take(culprit) {
            recorder.settle(
                sent.receipt,
                Ending { reason: Some(text.clone()), ..Ending::answered(Outcome::ChannelError, now) },
            );
        }
    }

    pub(super) fn lose_frames(&mut self, from: Peer, recorder: &mut Recorder<'_>) {
        self.conclude_guess(recorder);
        if from == Peer::Broker {
            self.revise(self.doubted, Outcome::Sent, Outcome::Unknown, recorder);
            self.doubted = self.count;
            return;
        }
        if self.mode == Mode::Plain {
            self.mode = Mode::Unknown;
        }
        let first = self.count + 1;
        let oldest = self.open.first().map_or(first, |(count, _)| count);
        let spent = self.runs.iter().rposition(|run| run.first <= oldest).unwrap_or(0);
        self.runs.drain(..spent.max(self.runs.len().saturating_sub(MOST_RUNS)));
        self.runs.retain(|run| run.first < first);
        self.runs.push(Run { first, shift: None, exact: false });
        debug_assert!(self.runs.is_sorted_by_key(|run| run.first), "the newest run is last");
    }

    fn close_all(&mut self, outcome: impl Fn(u64, &Sent) -> Outcome, recorder: &mut Recorder<'_>) {
        while let Some((count, sent)) = self.open.take_first(u64::MAX) {
            let ending = Ending::unanswered(outcome(count, &sent));
            recorder.settle(sent.receipt, ending);
        }
    }

    pub(super) fn end(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.conclude_guess(recorder);
        let Publishes { doubted, mode, .. } = *self;
        let runs = std::mem::take(&mut self.runs);
        // A publish is followed if an answer for it would have been recognised.
        let is_followed = |count: u64| match (mode, runs.iter().rposition(|run| run.first <= count)) {
            (Mode::Confirms, Some(place)) => runs[place].exact,
            (Mode::Transactions, place) => place == Some(runs.len() - 1),
            _ => true,
        };
        let outcome = |count: u64, sent: &Sent| match sent.receipt.provisional {
            _ if sent.may_be_returned => Outcome::Unknown,
            Outcome::Pending if count > doubted && state.unheard.is_none() && is_followed(count) => Outcome::Sent,
            Outcome::Pending => Outcome::Unknown,
            provisional => provisional,
        };
        self.close_all(outcome, recorder);
        self.runs = runs;
    }
}
