//! The layers of one TCP connection, outermost first.

use super::Context;
use super::conversation::Conversation;
use super::item::{Notice, Obstacle};
use crate::tcp::{Arrival, Cause, Chunk, Event, Flow, Interest};

pub(super) struct Session {
    pub(super) conversation: Conversation,
    spoken: bool,
}

impl Session {
    pub(super) fn new(flow: Flow) -> Session {
        Session { conversation: Conversation::new(flow), spoken: false }
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.conversation.buffered_bytes()
    }

    pub(super) fn handle(&mut self, event: Event<'_>, arrival: &Arrival, context: &mut Context<'_>) -> Interest {
        let conversation = &mut self.conversation;
        let announced = conversation.is_announced();
        match event {
            Event::Data(_, Chunk::Bytes { data: [20..=23, 3, 0..=4, ..], .. })
                if !self.spoken && conversation.flow.ends.iter().any(|end| super::is_amqp_port(end.port())) =>
            {
                conversation.foreign = true;
                context.notice(arrival, Notice::Unreadable(conversation.opening(), Obstacle::Encrypted("it is TLS")));
            }
            Event::Data(side, chunk) => {
                self.spoken = true;
                conversation.feed(side, chunk, arrival, context);
            }
            Event::TwoWay => {
                conversation.two_way = true;
                if announced {
                    context.notice(arrival, Notice::TwoWay);
                }
            }
            Event::Window { side, closed } if announced => {
                context.notice(arrival, Notice::Window { peer: conversation.peer(side), closed });
            }
            Event::Closed(close) => conversation.close(close, arrival, context),
            Event::Forgotten => {
                conversation.cut_short(Cause::Ended, arrival, context);
                if conversation.is_announced() {
                    context.notice(arrival, Notice::Forgotten);
                }
            }
            Event::Opened(_) | Event::Window { .. } => {}
        }
        if conversation.foreign { Interest::Ignore } else { Interest::Keep }
    }
}
