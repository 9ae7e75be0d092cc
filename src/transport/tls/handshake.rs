//! What the two sides have agreed on, and the keys that follow from it.

use twox_hash::XxHash3_128;

use super::cipher::{Cipher, Suite};
use super::keylog::{Label, Random};
use super::keys::Keys;
use super::messages;
use super::messages::{TLS_1_2, TLS_1_3};
use super::vault::{Resumable, Vault};
use crate::model::{Name, Peer};

pub(crate) const NO_HANDSHAKE: &str = "its TLS handshake is not in the capture";
pub(crate) const NOT_IN_LOG: &str = "the key log has no key for it";
const EARLY_DATA: &str = "it begins with early data (TLS 1.3, 0-RTT), which is not decrypted";
pub(super) const NO_LOG: &str = "no key log was given";
const OLD_VERSION: &str = "its TLS is older than 1.2";
const OTHER_SUITE: &str = "its cipher is none of AES-GCM, AES-CBC and ChaCha20";

#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    pub(crate) version: Option<&'static str>,
    pub(crate) server_name: Option<Name>,
    /// The client's certificate stands for this user.
    pub(crate) user: Option<Name>,
}

#[derive(Default)]
pub(super) struct Handshake {
    pub(super) facts: Facts,
    client_random: Option<Random>,
    sends_early_data: bool,
    /// The client offers these earlier sessions, the first for TLS 1.2 and the second for 1.3.
    offered: [Option<Resumable>; 2],
    agreed: Option<Agreement>,
    master: Option<Box<[u8]>>,
}

struct Agreement {
    version: u16,
    suite: u16,
    server_random: Random,
    session_id: u128,
    encrypt_then_mac: bool,
    /// The server has sent what only a full handshake of TLS 1.2 has.
    is_full: bool,
}

impl Handshake {
    pub(super) fn is_v13(&self) -> bool {
        self.facts.version == Some("1.3")
    }

    pub(super) fn has_begun(&self) -> bool {
        self.client_random.is_some()
    }

    /// Says why data has come before any keys were agreed.
    pub(super) fn why_too_early(&self) -> &'static str {
        if self.sends_early_data { EARLY_DATA } else { NO_HANDSHAKE }
    }

    /// Reads one handshake message. Says whether both directions are encrypted from here on, as they are after the
    /// ServerHello of TLS 1.3.
    pub(super) fn read_message(&mut self, from: Peer, kind: u8, body: &[u8], vault: &mut Vault) -> Option<bool> {
        match (from, kind) {
            (Peer::Client, messages::CLIENT_HELLO) => {
                let hello = messages::client_hello(body)?;
                let find = |name: &[u8]| {
                    vault.resumable.get(&XxHash3_128::oneshot(name)).filter(|_| !name.is_empty()).cloned()
                };
                self.offered = [hello.ticket_and_id.into_iter().find_map(find), hello.identity.and_then(find)];
                self.client_random = Some(hello.random);
                self.sends_early_data = hello.sends_early_data;
                self.facts.server_name = hello.server_name.map(Name::from);
            }
            (Peer::Broker, messages::SERVER_HELLO) => {
                let hello = messages::server_hello(body)?;
                self.facts.version = match hello.version {
                    TLS_1_2 => Some("1.2"),
                    TLS_1_3 => Some("1.3"),
                    _ => None,
                };
                self.facts.user =
                    self.offered[1].clone().filter(|_| hello.takes_first_identity).and_then(|own| own.user);
                self.agreed = Some(Agreement {
                    version: hello.version,
                    suite: hello.suite,
                    server_random: hello.random,
                    session_id: XxHash3_128::oneshot(hello.session_id),
                    encrypt_then_mac: hello.encrypt_then_mac,
                    is_full: false,
                });
                return Some(self.is_v13() && !hello.is_retry());
            }
            (Peer::Broker, messages::CERTIFICATE | messages::SERVER_HELLO_DONE) => self.agreed.as_mut()?.is_full = true,
            (Peer::Client, messages::CERTIFICATE) => {
                self.facts.user = vault.naming.user(messages::leaf_certificate(body, self.agreed.as_ref()?.version)?);
            }
            (Peer::Broker, messages::NEW_SESSION_TICKET) => {
                let ticket = messages::ticket(body, self.agreed.as_ref()?.version)?;
                self.remember(XxHash3_128::oneshot(ticket), vault);
            }
            _ => {}
        }
        Some(false)
    }

    fn remember(&mut self, name: u128, vault: &mut Vault) {
        if let Some(Agreement { version: TLS_1_2, is_full, .. }) = self.agreed {
            let resumed = self.offered[0].clone().filter(|_| !is_full).unwrap_or_default();
            let logged = self.client_random.and_then(|random| vault.log.get(random, Label::Master));
            // The logged secret is the proof that this is the offered session, should a gap hide a full handshake.
            if logged.is_none_or(|logged| resumed.master.as_deref() == Some(logged)) {
                self.facts.user = self.facts.user.take().or(resumed.user);
            }
            self.master = logged.map(Box::from).or(resumed.master);
        }
        if self.master.is_some() || self.facts.user.is_some() {
            vault.resumable.insert(name, Resumable { master: self.master.clone(), user: self.facts.user.clone() });
        }
    }

    /// Derives the keys of one direction. The error says why there are none.
    pub(super) fn keys(&mut self, sender: Peer, vault: &mut Vault) -> Result<Keys, &'static str> {
        let (random, agreed) = self.client_random.zip(self.agreed.as_ref()).ok_or(NO_HANDSHAKE)?;
        let Agreement { version, suite, server_random, session_id, encrypt_then_mac, .. } = *agreed;
        if self.facts.version.is_none() {
            return Err(OLD_VERSION);
        }
        let missing = if vault.log.is_given() { NOT_IN_LOG } else { NO_LOG };
        let suite = Suite::of(suite).ok_or(OTHER_SUITE)?;
        if version == TLS_1_2 {
            self.remember(session_id, vault);
            let master = self.master.as_deref().ok_or(missing)?;
            let cipher = Cipher::v12(suite, master, [&server_random, &random], sender, encrypt_then_mac);
            return cipher.map(|cipher| Keys::new(cipher, None)).ok_or(OTHER_SUITE);
        }
        let cipher = |label| Cipher::v13(suite, vault.log.get(random, label)?);
        if vault.log.get(random, Label::Traffic(sender.other())).is_none() {
            return Err(missing);
        }
        let traffic = cipher(Label::Traffic(sender)).ok_or(missing)?;
        Ok(match cipher(Label::Handshake(sender)) {
            Some(first) => Keys::new(first, Some(traffic)),
            None => Keys::new(traffic, None),
        })
    }
}
