//! The user that a client certificate stands for, as RabbitMQ's `ssl_cert_login_from` has it.

use std::fmt::Write;

use x509_parser::extensions::GeneralName;
use x509_parser::x509::{AttributeTypeAndValue, X509Name};

use crate::model::Name;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum NameSource {
    #[default]
    Cn,
    Dn,
    Dns,
    Email,
    Uri,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Naming {
    pub(crate) source: NameSource,
    /// The index counts from 0 among the alternative names of that type.
    pub(crate) index: usize,
}

/// `rabbit_cert_info` gives attributes these names. Any other attribute goes by its number.
const ATTRIBUTES: [(&str, &str); 16] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.4", "SN"),
    ("2.5.4.5", "SERIALNUMBER"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("2.5.4.12", "TITLE"),
    ("2.5.4.42", "GIVENNAME"),
    ("2.5.4.43", "INITIALS"),
    ("2.5.4.44", "GENERATIONQUALIFIER"),
    ("2.5.4.65", "PSEUDONYM"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
    ("1.2.840.113549.1.9.1", "EMAILADDRESS"),
];

/// Formats an attribute as RFC 4514 does.
fn attribute(attribute: &AttributeTypeAndValue<'_>) -> Option<String> {
    let number = attribute.attr_type().to_id_string();
    let mut text = format!("{}=", ATTRIBUTES.iter().find(|(own, _)| *own == number).map_or(&*number, |(_, name)| name));
    let value = attribute.as_str().ok()?;
    for (place, byte) in value.bytes().enumerate() {
        let is_at_edge = (place == 0 && matches!(byte, b' ' | b'#')) || (place + 1 == value.len() && byte == b' ');
        let _ = match byte {
            _ if is_at_edge || b"\"+,;<>\\".contains(&byte) => write!(text, "\\{}", char::from(byte)),
            b' '..b'~' => write!(text, "{}", char::from(byte)),
            _ => write!(text, "\\{byte:02X}"),
        };
    }
    Some(text)
}

fn distinguished_name(subject: &X509Name<'_>) -> Option<String> {
    let parts = subject.iter_rdn().map(|part| Some(part.iter().map(attribute).collect::<Option<Vec<_>>>()?.join("+")));
    let mut parts: Vec<String> = parts.collect::<Option<_>>()?;
    parts.reverse();
    Some(parts.join(","))
}

impl Naming {
    pub(super) fn user(self, der: &[u8]) -> Option<Name> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
        let user = match self.source {
            NameSource::Cn => {
                let names = certificate.subject().iter_common_name().map(|name| name.as_str().ok());
                names.collect::<Option<Vec<_>>>()?.join(",")
            }
            NameSource::Dn => distinguished_name(certificate.subject())?,
            source => {
                let names = &certificate.subject_alternative_name().ok()??.value.general_names;
                let mut of_type = names.iter().filter_map(|name| match (source, name) {
                    (NameSource::Dns, GeneralName::DNSName(name))
                    | (NameSource::Email, GeneralName::RFC822Name(name))
                    | (NameSource::Uri, GeneralName::URI(name)) => Some(name),
                    _ => None,
                });
                of_type.nth(self.index)?.to_string()
            }
        };
        (!user.is_empty()).then(|| user.into())
    }
}
