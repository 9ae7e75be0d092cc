//! An open channel to the broker, and what it has confirmed of a batch.

use std::collections::BTreeMap;

use amqprs::channel::Channel;
use amqprs::connection::Connection;
use amqprs::error::Error;
use tokio::sync::mpsc::UnboundedReceiver;

use super::answers::Answer;

pub(super) struct Link {
    pub(super) connection: Connection,
    pub(super) channel: Channel,
    pub(super) answers: UnboundedReceiver<Answer>,
    pub(super) published: u64,
}

/// Of the batch in hand, from one try to the next.
pub(super) struct Progress {
    pub(super) unconfirmed: BTreeMap<usize, Vec<u8>>,
    pub(super) refused: usize,
    pub(super) reason: String,
    pub(super) nacked_rounds: u32,
}

impl Link {
    /// The broker's own words, if it has closed the channel.
    pub(super) fn explain(&mut self, error: Error) -> String {
        let words = std::iter::from_fn(|| self.answers.try_recv().ok()).find_map(|answer| match answer {
            Answer::Close(words) => Some(words),
            _ => None,
        });
        words.unwrap_or_else(|| error.to_string())
    }

    /// `open` has each message's place in the batch, by its confirm number.
    pub(super) async fn confirm(
        &mut self,
        mut open: BTreeMap<u64, usize>,
        progress: &mut Progress,
    ) -> Result<(), String> {
        while !open.is_empty() {
            let answer = tokio::select! {
                biased;
                answer = self.answers.recv() => answer,
                _ = self.connection.listen_network_io_failure() => None,
            };
            match answer.ok_or("the connection was lost")? {
                Answer::Confirm { tag, multiple, is_taken } => {
                    let first = if multiple { 0 } else { tag };
                    while let Some((&number, &place)) = open.range(first..=tag).next() {
                        open.remove(&number);
                        if is_taken {
                            progress.unconfirmed.remove(&place);
                        }
                    }
                }
                Answer::Return => progress.refuse("no queue is bound for their routing key"),
                Answer::Close(words) => return Err(words),
            }
        }
        Ok(())
    }
}

impl Progress {
    pub(super) fn refuse(&mut self, reason: &str) {
        (self.refused, self.reason) = (self.refused + 1, reason.into());
    }

    /// A message that is over the broker's limit would hold up all others for good.
    pub(super) fn note(&mut self, error: &str) {
        let largest = self.unconfirmed.iter().max_by_key(|(_, body)| body.len()).map(|(&place, _)| place);
        if error.contains("message size") && largest.is_some_and(|place| self.unconfirmed.remove(&place).is_some()) {
            self.refuse(error);
        }
    }
}
