//! The kinds of finding.

/// The kinds are ordered worst first: lost messages, then stopped work, then waste.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]

pub(crate) enum FindingKind {
    MessagesLost,
    Unroutable,
    BrokerShutdown,
    QueueGrowing,
    NoConsumer,
    ConnectionRefused,
    NoBroker,
    WrongPort,
    ProxyHeader,
    TuneRefused,
    AccessRefused,
    LoginRefused,
    PeerUnreachable,
    BrokerSilent,
    Blocked,
    NotReading,
    RequestUnanswered,
    HeaderTooLarge,
    ConsumerCancelled,
    BrokerError,
    RedeliveryLoop,
    HeartbeatTimeout,
    IdleTimeout,
    UnackedBacklog,
    SlowConsumer,
    ConnectionChurn,
    ChannelChurn,
    Polling,
}

impl FindingKind {
    pub(crate) const ALL: [(FindingKind, &str); 28] = [
        (FindingKind::MessagesLost, "messages-lost"),
        (FindingKind::Unroutable, "unroutable"),
        (FindingKind::BrokerShutdown, "broker-shutdown"),
        (FindingKind::QueueGrowing, "queue-growing"),
        (FindingKind::NoConsumer, "no-consumer"),
        (FindingKind::ConnectionRefused, "connection-refused"),
        (FindingKind::NoBroker, "no-broker"),
        (FindingKind::WrongPort, "wrong-port"),
        (FindingKind::ProxyHeader, "proxy-header"),
        (FindingKind::TuneRefused, "tune-refused"),
        (FindingKind::AccessRefused, "access-refused"),
        (FindingKind::LoginRefused, "login-refused"),
        (FindingKind::PeerUnreachable, "peer-unreachable"),
        (FindingKind::BrokerSilent, "broker-silent"),
        (FindingKind::Blocked, "blocked"),
        (FindingKind::NotReading, "not-reading"),
        (FindingKind::RequestUnanswered, "request-unanswered"),
        (FindingKind::HeaderTooLarge, "header-too-large"),
        (FindingKind::ConsumerCancelled, "consumer-cancelled"),
        (FindingKind::BrokerError, "broker-error"),
        (FindingKind::RedeliveryLoop, "redelivery-loop"),
        (FindingKind::HeartbeatTimeout, "heartbeat-timeout"),
        (FindingKind::IdleTimeout, "idle-timeout"),
        (FindingKind::UnackedBacklog, "unacked-backlog"),
        (FindingKind::SlowConsumer, "slow-consumer"),
        (FindingKind::ConnectionChurn, "connection-churn"),
        (FindingKind::ChannelChurn, "channel-churn"),
        (FindingKind::Polling, "polling"),
    ];

    pub(crate) fn name(self) -> &'static str {
        debug_assert_eq!(FindingKind::ALL[self as usize].0, self, "the table is in the order of the variants");
        FindingKind::ALL[self as usize].1
    }
}
