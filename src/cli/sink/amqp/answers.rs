//! What the broker sends back to a publisher, from amqprs's callbacks into one queue.

use amqprs::callbacks::ChannelCallback;
use amqprs::channel::Channel;
use amqprs::error::Error;
use amqprs::{Ack, BasicProperties, Cancel, CloseChannel, Nack, Return};
use tokio::sync::mpsc::UnboundedSender;

pub(super) enum Answer {
    Confirm { tag: u64, multiple: bool, is_taken: bool },
    Return,
    Close(String),
}

pub(super) struct Answers(pub(super) UnboundedSender<Answer>);

#[async_trait::async_trait]
impl ChannelCallback for Answers {
    async fn close(&mut self, _: &Channel, close: CloseChannel) -> Result<(), Error> {
        let _ = self.0.send(Answer::Close(close.reply_text().to_string()));
        Ok(())
    }

    async fn cancel(&mut self, _: &Channel, _: Cancel) -> Result<(), Error> {
        Ok(())
    }

    async fn flow(&mut self, _: &Channel, active: bool) -> Result<bool, Error> {
        Ok(active)
    }

    async fn publish_ack(&mut self, _: &Channel, ack: Ack) {
        let _ = self.0.send(Answer::Confirm { tag: ack.delivery_tag(), multiple: ack.mutiple(), is_taken: true });
    }

    async fn publish_nack(&mut self, _: &Channel, nack: Nack) {
        let _ = self.0.send(Answer::Confirm { tag: nack.delivery_tag(), multiple: nack.multiple(), is_taken: false });
    }

    async fn publish_return(&mut self, _: &Channel, _: Return, _: BasicProperties, _: Vec<u8>) {
        let _ = self.0.send(Answer::Return);
    }
}
