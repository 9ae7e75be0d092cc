//! The described types of the standard. A sender may name each by its number or by its symbol.

use crate::model::Peer;

macro_rules! composites {
    ($($composite:ident = $code:literal, $symbol:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Composite {
            $($composite = $code,)*
        }

        impl Composite {
            #[inline]
            pub(super) fn of(descriptor: Descriptor<'_>) -> Option<Composite> {
                match descriptor {
                    $(Descriptor::Code($code) | Descriptor::Name($symbol) => Some(Composite::$composite),)*
                    _ => None,
                }
            }
        }
    };
}

composites! {
    Open = 0x10, b"amqp:open:list";
    Begin = 0x11, b"amqp:begin:list";
    Attach = 0x12, b"amqp:attach:list";
    Flow = 0x13, b"amqp:flow:list";
    Transfer = 0x14, b"amqp:transfer:list";
    Disposition = 0x15, b"amqp:disposition:list";
    Detach = 0x16, b"amqp:detach:list";
    End = 0x17, b"amqp:end:list";
    Close = 0x18, b"amqp:close:list";
    Error = 0x1d, b"amqp:error:list";
    Received = 0x23, b"amqp:received:list";
    Accepted = 0x24, b"amqp:accepted:list";
    Rejected = 0x25, b"amqp:rejected:list";
    Released = 0x26, b"amqp:released:list";
    Modified = 0x27, b"amqp:modified:list";
    Source = 0x28, b"amqp:source:list";
    Target = 0x29, b"amqp:target:list";
    Coordinator = 0x30, b"amqp:coordinator:list";
    Declare = 0x31, b"amqp:declare:list";
    Discharge = 0x32, b"amqp:discharge:list";
    Declared = 0x33, b"amqp:declared:list";
    TransactionalState = 0x34, b"amqp:transactional-state:list";
    SaslMechanisms = 0x40, b"amqp:sasl-mechanisms:list";
    SaslInit = 0x41, b"amqp:sasl-init:list";
    SaslChallenge = 0x42, b"amqp:sasl-challenge:list";
    SaslResponse = 0x43, b"amqp:sasl-response:list";
    SaslOutcome = 0x44, b"amqp:sasl-outcome:list";
    Header = 0x70, b"amqp:header:list";
    DeliveryAnnotations = 0x71, b"amqp:delivery-annotations:map";
    MessageAnnotations = 0x72, b"amqp:message-annotations:map";
    Properties = 0x73, b"amqp:properties:list";
    ApplicationProperties = 0x74, b"amqp:application-properties:map";
    Data = 0x75, b"amqp:data:binary";
    Sequence = 0x76, b"amqp:amqp-sequence:list";
    Value = 0x77, b"amqp:amqp-value:*";
    Footer = 0x78, b"amqp:footer:map";
}

impl Composite {
    pub(crate) fn is_performative(self) -> bool {
        matches!(self as u8, 0x10..=0x18)
    }

    pub(crate) fn is_sasl(self) -> bool {
        matches!(self as u8, 0x40..=0x44)
    }

    pub(crate) fn is_section(self) -> bool {
        matches!(self as u8, 0x70..=0x78)
    }

    /// Returns the only peer that sends this composite, or `None` if both do.
    pub(crate) fn sender(self) -> Option<Peer> {
        match self {
            Composite::SaslInit | Composite::SaslResponse => Some(Peer::Client),
            _ => self.is_sasl().then_some(Peer::Broker),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Descriptor<'a> {
    Code(u64),
    Name(&'a [u8]),
}
