//! Everything that is not a message: logins, declarations, transactions and trouble.

use crate::model::{Moment, Name, Protocol, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Category {
    Message,
    Connection,
    Command,
    Transaction,
    Problem,
}

impl Category {
    pub(crate) const ALL: [Category; 5] =
        [Category::Message, Category::Connection, Category::Command, Category::Transaction, Category::Problem];

    pub(crate) fn name(self) -> &'static str {
        ["message", "connection", "command", "transaction", "problem"][self as usize]
    }
}

macro_rules! actions {
    ($($category:ident { $($action:ident = $name:literal,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Action {
            $($($action,)*)*
        }

        impl Action {
            fn name(self) -> &'static str {
                match self {
                    $($(Action::$action => $name,)*)*
                }
            }

            fn category(self) -> Category {
                match self {
                    $($(Action::$action)|* => Category::$category,)*
                }
            }
        }
    };
}

actions! {
    Connection {
        ConnectionOpen = "connection.open",
        ConnectionJoined = "connection.joined",
        ConnectionClose = "connection.close",
        UpdateSecret = "connection.update-secret",
        ChannelOpen = "channel.open",
        ChannelClose = "channel.close",
    }
    Command {
        ChannelFlow = "channel.flow",
        AccessRequest = "access.request",
        ExchangeDeclare = "exchange.declare",
        ExchangeDelete = "exchange.delete",
        ExchangeBind = "exchange.bind",
        ExchangeUnbind = "exchange.unbind",
        QueueDeclare = "queue.declare",
        QueueBind = "queue.bind",
        QueueUnbind = "queue.unbind",
        QueuePurge = "queue.purge",
        QueueDelete = "queue.delete",
        Qos = "basic.qos",
        Consume = "basic.consume",
        Cancel = "basic.cancel",
        GetEmpty = "basic.get-empty",
        Recover = "basic.recover",
        ConfirmSelect = "confirm.select",
        SenderAttach = "link.attach",
        SenderDetach = "link.detach",
        Aborted = "transfer.aborted",
        Management = "management.request",
    }
    Transaction {
        TxSelect = "tx.select",
        TxCommit = "tx.commit",
        TxRollback = "tx.rollback",
    }
    Problem {
        ConnectionRefused = "connection.refused",
        Blocked = "connection.blocked",
        Unblocked = "connection.unblocked",
        Gap = "capture.gap",
        Malformed = "capture.malformed",
        Encrypted = "capture.encrypted",
        Unsupported = "capture.unsupported",
    }
}

impl Action {
    /// A session of AMQP 1.0 counts as a channel, and a link to a receiver as a consumer.
    pub(crate) fn name_in(self, protocol: Protocol) -> &'static str {
        match (protocol, self) {
            (Protocol::V10, Action::ChannelOpen) => "session.begin",
            (Protocol::V10, Action::ChannelClose) => "session.end",
            (Protocol::V10, Action::Consume) => Action::SenderAttach.name(),
            (Protocol::V10, Action::Cancel) => Action::SenderDetach.name(),
            _ => self.name(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Command {
    pub(crate) action: Action,
    pub(crate) channel: Option<u16>,
    /// A request and its answer make one record, at the time of the answer. This is the time of the request.
    pub(crate) asked: Moment,
    /// It failed, or ended something by force.
    pub(crate) trouble: bool,
    pub(crate) fields: Fields,
}

impl Command {
    pub(crate) fn category(&self) -> Category {
        if self.trouble { Category::Problem } else { self.action.category() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Field {
    Unknown,
    Flag(bool),
    Number(u64),
    Text(Name),
    Word(&'static str),
    /// An encoded field table.
    Table(Name),
}

/// Named values, in the order in which they are printed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fields(Vec<(&'static str, Field)>);

impl Fields {
    pub(crate) fn with(mut self, name: &'static str, value: impl Into<Field>) -> Fields {
        self.set(name, value);
        self
    }

    pub(crate) fn with_all(mut self, other: Fields) -> Fields {
        self.merge(other);
        self
    }

    pub(crate) fn set(&mut self, name: &'static str, value: impl Into<Field>) {
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, field)) => *field = value.into(),
            None => self.0.push((name, value.into())),
        }
    }

    pub(crate) fn merge(&mut self, other: Fields) {
        other.0.into_iter().for_each(|(name, field)| self.set(name, field));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &(&'static str, Field)> {
        self.0.iter()
    }

    fn get(&self, name: &str) -> &Field {
        self.0.iter().find(|(known, _)| *known == name).map_or(&Field::Unknown, |(_, field)| field)
    }

    pub(crate) fn flag(&self, name: &str) -> bool {
        *self.get(name) == Field::Flag(true)
    }

    pub(crate) fn number(&self, name: &str) -> Option<u64> {
        match self.get(name) {
            Field::Number(number) => Some(*number),
            _ => None,
        }
    }

    pub(crate) fn text(&self, name: &str) -> Option<&Name> {
        match self.get(name) {
            Field::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn word(&self, name: &str) -> Option<&'static str> {
        match self.get(name) {
            Field::Word(word) => Some(word),
            _ => None,
        }
    }

    pub(crate) fn is(&self, name: &str, word: &str) -> bool {
        self.word(name) == Some(word)
    }

    /// Empty if there is none.
    pub(crate) fn table(&self, name: &str) -> Table<'_> {
        match self.get(name) {
            Field::Table(entries) => Table(entries),
            _ => Table::default(),
        }
    }

    pub(super) fn weight(&self) -> usize {
        let weight = |(_, field): &(_, Field)| match field {
            Field::Text(bytes) | Field::Table(bytes) => 80 + bytes.len(),
            _ => 48,
        };
        self.0.iter().map(weight).sum()
    }
}

impl From<bool> for Field {
    fn from(flag: bool) -> Field {
        Field::Flag(flag)
    }
}

impl From<u64> for Field {
    fn from(number: u64) -> Field {
        Field::Number(number)
    }
}

impl From<Name> for Field {
    fn from(text: Name) -> Field {
        Field::Text(text)
    }
}

impl From<&'static str> for Field {
    fn from(word: &'static str) -> Field {
        Field::Word(word)
    }
}

impl<T: Into<Field>> From<Option<T>> for Field {
    fn from(value: Option<T>) -> Field {
        value.map_or(Field::Unknown, Into::into)
    }
}
