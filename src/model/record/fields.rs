//! The keys of a command as they are printed. They can be written and listed, but not looked up: what code goes by
//! has a type in the command.

use crate::model::name::Name;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Field {
    Unknown,
    Flag(bool),
    Number(u64),
    Text(Name),
    Word(&'static str),
    /// The bytes are an encoded field table.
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
        for (name, field) in other.0 {
            self.set(name, field);
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &(&'static str, Field)> {
        self.0.iter()
    }

    pub(crate) fn weight(&self) -> usize {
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
