//! An open channel to the broker, and what it has confirmed of a batch.

use std::collections::BTreeMap;

use amqprs::channel::Channel;
use amqprs::connection::Connection;
use amqprs::error::Error;
use tokio::sync::mpsc::UnboundedReceiver;

use super::answers::Answer;

/// A connection to the broker, with its one channel in confirm mode.
pub(super) struct BrokerConnection {
    pub(super) connection: Connection,
    pub(super) channel: Channel,
    pub(super) answers: UnboundedReceiver<Answer>,
    pub(super) published: u64,
}

/// What has become of the current batch. It is kept from one try to the next.
pub(super) struct Progress {
    pub(super) unconfirmed: BTreeMap<usize, Vec<u8>>,
    pub(super) refused: usize,
    pub(super) reason: String,
    pub(super) nacked_rounds: u32,
}

impl BrokerConnection {
    /// Gives the broker's own words if it has closed the channel, and otherwise those of the error.
    pub(super) fn explain(&mut self, error: Error) -> String {
        let words = std::iter::from_fn(|| self.answers.try_recv().ok()).find_map(|answer| match answer {
            Answer::Close(words) => Some(words),
            _ => None,
        });
        words.unwrap_or_else(|| error.to_string())
    }

    /// Waits for the confirm of each message in `open`, which maps confirm numbers to places in the batch.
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
        self.refused += 1;
        self.reason = reason.into();
    }

    /// Gives up the largest message if the error is about size. One over the broker's limit would hold up all others
    /// for good.
    pub(super) fn drop_if_too_large(&mut self, error: &str) {
        let largest = self.unconfirmed.iter().max_by_key(|(_, body)| body.len()).map(|(&place, _)| place);
        if error.contains("message size")
            && let Some(place) = largest
        {
            self.unconfirmed.remove(&place);
            self.refuse(error);
        }
    }
}
