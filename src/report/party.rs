//! A client as reports group them.

use std::fmt;
use std::net::IpAddr;

use crate::export::words::user_at;
use crate::model::{Client, Name};

/// A user at an address, whatever its ports.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Party {
    pub(super) user: Option<Name>,
    pub(super) ip: IpAddr,
}

impl Party {
    pub(super) fn of(client: &Client) -> Party {
        Party { user: client.user.clone(), ip: client.address.ip() }
    }

    pub(super) fn json(&self) -> serde_json::Value {
        serde_json::json!({"user": self.user, "client_ip": self.ip})
    }

    pub(super) fn key(client: &Client) -> (Option<&Name>, IpAddr) {
        (client.user.as_ref(), client.address.ip())
    }
}

impl fmt::Display for Party {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&user_at(self.user.as_deref(), self.ip))
    }
}
