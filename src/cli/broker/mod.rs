//! A connection on which this tool publishes with confirms, for the AMQP sink and for `replay`.

mod settings;
mod socket;

use std::time::{Duration, Instant};

use tokio_rustls::TlsConnector;

pub(super) use self::settings::Settings;
use self::socket::Socket;
use crate::model::{Name, printable};
use crate::protocol::client::{GREETING, Outgoing, Reply, Request, Returned, Tuning};

const CHANNEL: u16 = 1;
/// Asking for something that is not there costs the channel, so questions have one of their own.
const ASKING_CHANNEL: u16 = 2;
const NOT_FOUND: u64 = 404;
/// These are RabbitMQ's defaults, for a broker that sets no limit.
const FRAME_MAX: u32 = 128 << 10;
const HEARTBEAT: u16 = 60;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// Where and how to log in.
pub(super) struct Login {
    pub(super) settings: Settings,
    pub(super) tls: Option<TlsConnector>,
    /// The certificate names the user.
    pub(super) is_external: bool,
}

/// What the broker says to a publisher.
pub(super) enum Answer {
    /// It comes after the message's return, if that has one.
    Confirm {
        tag: u64,
        multiple: bool,
        is_taken: bool,
    },
    Return(Returned),
    /// The broker has closed the channel over a publish, with these words.
    Refusal(String),
    /// The broker reads no more publishes, for this reason.
    Blocked(String),
    Unblocked,
}

/// Every error is a few words that name the cause, and ends the connection.
pub(super) struct Publisher {
    socket: Socket,
    frame_max: u32,
    published: u64,
}

fn words(text: &Name) -> String {
    printable(text).into_owned()
}

impl Publisher {
    /// `host` is a place in the settings' list.
    pub(super) fn connect(login: &Login, host: usize, vhost: &[u8]) -> Result<Publisher, String> {
        let timeout = login.settings.connection_timeout;
        let began = Instant::now();
        let socket = Socket::connect(&login.settings.hosts[host], login.tls.as_ref(), timeout)?;
        let mut publisher = Publisher { socket, frame_max: FRAME_MAX, published: 0 };
        publisher.log_in(login, vhost, timeout.saturating_sub(began.elapsed()))?;
        publisher.call(CHANNEL, &Request::ChannelOpen)?;
        publisher.call(CHANNEL, &Request::ConfirmSelect)?;
        Ok(publisher)
    }

    fn log_in(&mut self, login: &Login, vhost: &[u8], timeout: Duration) -> Result<(), String> {
        let began = Instant::now();
        let next = |socket: &mut Socket| {
            socket.next(timeout.saturating_sub(began.elapsed()))?.ok_or_else(|| String::from("connecting timed out"))
        };
        self.socket.send(GREETING.into());
        if next(&mut self.socket)? != Reply::Start {
            return Err("it does not greet as an AMQP 0-9-1 broker does".into());
        }
        let Settings { user, password, .. } = &login.settings;
        let plain = format!("\0{user}\0{}", password.as_deref().unwrap_or("guest"));
        let (mechanism, response) = if login.is_external { ("EXTERNAL", "") } else { ("PLAIN", &*plain) };
        self.socket.send(Request::StartOk { mechanism, response: response.as_bytes() }.encode(0));
        let advice = if password.is_none() && !login.is_external {
            "give a password in the URL or in RABBIT_PASSWORD"
        } else {
            "check the user and password"
        };
        let offer = match next(&mut self.socket) {
            Ok(Reply::Tune(offer)) => offer,
            Ok(Reply::Close { text, .. }) => return Err(format!("the login failed; {advice} ({text})")),
            Ok(_) => return Err("the broker does not answer the login".into()),
            Err(error) => return Err(format!("the login failed; {advice} ({error})")),
        };
        self.frame_max = if offer.frame_max == 0 { FRAME_MAX } else { offer.frame_max };
        let heartbeat = if offer.heartbeat == 0 { HEARTBEAT } else { offer.heartbeat };
        self.socket.send(Request::TuneOk(Tuning { frame_max: self.frame_max, heartbeat, ..offer }).encode(0));
        self.socket.keep_alive(Duration::from_secs(heartbeat.into()));
        self.socket.send(Request::Open { vhost }.encode(0));
        match next(&mut self.socket)? {
            Reply::Close { text, .. } => Err(format!("the broker refused the connection: {text}")),
            _ => Ok(()),
        }
    }

    /// Gives the code and the text if the broker closes the channel over the request.
    fn ask(&mut self, channel: u16, request: &Request<'_>) -> Result<Option<(u64, Name)>, String> {
        debug_assert_eq!(self.published, 0, "the answers to publishes would be lost here");
        self.socket.send(request.encode(channel));
        loop {
            match self.socket.next(ANSWER_TIMEOUT)?.ok_or("the broker does not answer")? {
                Reply::Done { channel: own } if own == channel => return Ok(None),
                Reply::Close { channel: 0, text, .. } => return Err(self.accept_close(&text)),
                Reply::Close { channel, code, text } => {
                    self.socket.send(Request::ChannelCloseOk.encode(channel));
                    return Ok(Some((code, text)));
                }
                _ => {}
            }
        }
    }

    fn call(&mut self, channel: u16, request: &Request<'_>) -> Result<(), String> {
        self.ask(channel, request)?.map_or(Ok(()), |(_, text)| Err(words(&text)))
    }

    fn accept_close(&mut self, text: &Name) -> String {
        self.socket.send(Request::CloseOk.encode(0));
        words(text)
    }

    /// Any other refusal, as of an exclusive queue or for lack of a permission, does not show that it is missing.
    fn may_exist(&mut self, question: &Request<'_>) -> Result<bool, String> {
        self.call(ASKING_CHANNEL, &Request::ChannelOpen)?;
        match self.ask(ASKING_CHANNEL, question)? {
            Some((code, _)) => Ok(code != NOT_FOUND),
            None => self.call(ASKING_CHANNEL, &Request::ChannelClose).map(|()| true),
        }
    }

    /// This and the next two must come before the first publish.
    pub(super) fn may_have_queue(&mut self, name: &[u8]) -> Result<bool, String> {
        self.may_exist(&Request::QueueDeclare { name, passive: true })
    }

    pub(super) fn declare_queue(&mut self, name: &[u8]) -> Result<(), String> {
        self.call(CHANNEL, &Request::QueueDeclare { name, passive: false })
    }

    pub(super) fn declare_exchange(&mut self, name: &[u8], kind: &str) -> Result<(), String> {
        self.call(CHANNEL, &Request::ExchangeDeclare { name, kind: Some(kind) })
    }

    /// Gives the tag that the confirm will have. It never waits, so the caller must limit what is unconfirmed.
    pub(super) fn publish(&mut self, message: &Outgoing<'_>) -> u64 {
        self.socket.send(message.encode(CHANNEL, self.frame_max));
        self.published += 1;
        self.published
    }

    /// Gives `None` if nothing has come in this time.
    pub(super) fn answer(&mut self, timeout: Duration) -> Result<Option<Answer>, String> {
        Ok(match self.socket.next(timeout)? {
            Some(Reply::Confirm { tag, multiple, is_taken }) => Some(Answer::Confirm { tag, multiple, is_taken }),
            Some(Reply::Return(returned)) => Some(Answer::Return(returned)),
            Some(Reply::Blocked(reason)) => Some(Answer::Blocked(words(&reason))),
            Some(Reply::Unblocked) => Some(Answer::Unblocked),
            Some(Reply::Close { channel: 0, text, .. }) => return Err(self.accept_close(&text)),
            Some(Reply::Close { channel, text, .. }) => {
                self.socket.send(Request::ChannelCloseOk.encode(channel));
                Some(Answer::Refusal(words(&text)))
            }
            Some(Reply::Start | Reply::Tune(_) | Reply::Done { .. }) | None => None,
        })
    }

    /// Says goodbye, so that the broker logs no warning.
    pub(super) fn close(mut self) {
        self.socket.send(Request::Close.encode(0));
        let began = Instant::now();
        while let Ok(Some(reply)) = self.socket.next(CLOSE_TIMEOUT.saturating_sub(began.elapsed()))
            && reply != (Reply::Done { channel: 0 })
        {}
    }
}
