//! What RabbitMQ declares and binds by itself for a client that has no words for it. Only the linker hears of this.

use crate::model::{Action, BindingArguments, Command, Counts, Declaration, Fields, Moment, Name, Names};
use crate::outcome::Recorder;

/// Work on one queue that a client set off at the moment `asked`, and that is done by now.
pub(super) struct Implied<'a> {
    pub(super) queue: &'a Name,
    pub(super) asked: Moment,
}

/// The counts of a queue that has just been made.
pub(super) const NEW_QUEUE: Counts = Counts { messages: Some(0), consumers: Some(0) };

impl Implied<'_> {
    fn report(&self, action: Action, names: Names, recorder: &mut Recorder<'_>) {
        let names = Names { queue: Some(self.queue.clone()), ..names };
        let command = Command::new(action, None, self.asked, Fields::default());
        recorder.report(Command { names, is_implied: true, ..command });
    }

    pub(super) fn declare(&self, declaration: Declaration, counts: Counts, recorder: &mut Recorder<'_>) {
        self.report(Action::QueueDeclare(declaration, counts), Names::default(), recorder);
    }

    /// Notes no more than that the queue is there.
    pub(super) fn exists(&self, recorder: &mut Recorder<'_>) {
        self.declare(Declaration { passive: true, ..Declaration::default() }, Counts::default(), recorder);
    }

    pub(super) fn delete(&self, recorder: &mut Recorder<'_>) {
        self.report(Action::QueueDelete(NEW_QUEUE), Names::default(), recorder);
    }

    /// Unless the binding `is_followed`, this says only that the exchange has one that is not known.
    pub(super) fn bind(&self, exchange: &[u8], key: &[u8], is_followed: bool, recorder: &mut Recorder<'_>) {
        let arguments = if is_followed { BindingArguments::Given(Name::default()) } else { BindingArguments::Hashed };
        self.report(Action::QueueBind(arguments), route(exchange, key), recorder);
    }

    pub(super) fn unbind(&self, exchange: &[u8], key: &[u8], recorder: &mut Recorder<'_>) {
        self.report(Action::QueueUnbind(BindingArguments::Given(Name::default())), route(exchange, key), recorder);
    }
}

fn route(exchange: &[u8], key: &[u8]) -> Names {
    Names { exchange: Some(exchange.into()), routing_key: Some(key.into()), ..Names::default() }
}
