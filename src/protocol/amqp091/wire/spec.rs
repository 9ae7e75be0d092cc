//! Every method: its numbers, who sends it, and its arguments in wire order.

use crate::model::Peer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Domain {
    Bit,
    Octet,
    Short,
    Long,
    LongLong,
    ShortString,
    LongString,
    Table,
    /// A long string that holds a password or token.
    Secret,
}

const CLIENT: Option<Peer> = Some(Peer::Client);
const BROKER: Option<Peer> = Some(Peer::Broker);
const EITHER: Option<Peer> = None;

macro_rules! methods {
    ($(
        $method:ident = ($class:literal, $id:literal), $name:literal, $sender:ident,
        { $($argument:ident: $domain:ident),* }
    )*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Method {
            $($method,)*
        }

        impl Method {
            #[inline(always)]
            pub(crate) fn from_ids(class: u16, id: u16) -> Option<Method> {
                match (class, id) {
                    $(($class, $id) => Some(Method::$method),)*
                    _ => None,
                }
            }

            pub(crate) fn ids(self) -> (u16, u16) {
                match self {
                    $(Method::$method => ($class, $id),)*
                }
            }

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Method::$method => $name,)*
                }
            }

            /// Returns the only peer that sends this method, or `None` if both do.
            pub(crate) fn sender(self) -> Option<Peer> {
                match self {
                    $(Method::$method => $sender,)*
                }
            }

            pub(crate) fn arguments(self) -> &'static [(&'static str, Domain)] {
                match self {
                    $(Method::$method => &[$((stringify!($argument), Domain::$domain)),*],)*
                }
            }
        }
    };
}

methods! {
    ConnectionStart = (10, 10), "connection.start", BROKER, {
        version_major: Octet, version_minor: Octet, server_properties: Table, mechanisms: LongString,
        locales: LongString
    }
    ConnectionStartOk = (10, 11), "connection.start-ok", CLIENT, {
        client_properties: Table, mechanism: ShortString, response: Secret, locale: ShortString
    }
    ConnectionSecure = (10, 20), "connection.secure", BROKER, { challenge: Secret }
    ConnectionSecureOk = (10, 21), "connection.secure-ok", CLIENT, { response: Secret }
    ConnectionTune = (10, 30), "connection.tune", BROKER, { channel_max: Short, frame_max: Long, heartbeat: Short }
    ConnectionTuneOk = (10, 31), "connection.tune-ok", CLIENT, { channel_max: Short, frame_max: Long, heartbeat: Short }
    ConnectionOpen = (10, 40), "connection.open", CLIENT, {
        virtual_host: ShortString, capabilities: ShortString, insist: Bit
    }
    ConnectionOpenOk = (10, 41), "connection.open-ok", BROKER, { known_hosts: ShortString }
    ConnectionClose = (10, 50), "connection.close", EITHER, {
        reply_code: Short, reply_text: ShortString, class_id: Short, method_id: Short
    }
    ConnectionCloseOk = (10, 51), "connection.close-ok", EITHER, {}
    ConnectionBlocked = (10, 60), "connection.blocked", EITHER, { reason: ShortString }
    ConnectionUnblocked = (10, 61), "connection.unblocked", EITHER, {}
    ConnectionUpdateSecret = (10, 70), "connection.update-secret", CLIENT, { new_secret: Secret, reason: ShortString }
    ConnectionUpdateSecretOk = (10, 71), "connection.update-secret-ok", BROKER, {}
    ChannelOpen = (20, 10), "channel.open", CLIENT, { out_of_band: ShortString }
    ChannelOpenOk = (20, 11), "channel.open-ok", BROKER, { channel_id: LongString }
    ChannelFlow = (20, 20), "channel.flow", EITHER, { active: Bit }
    ChannelFlowOk = (20, 21), "channel.flow-ok", EITHER, { active: Bit }
    ChannelClose = (20, 40), "channel.close", EITHER, {
        reply_code: Short, reply_text: ShortString, class_id: Short, method_id: Short
    }
    ChannelCloseOk = (20, 41), "channel.close-ok", EITHER, {}
    AccessRequest = (30, 10), "access.request", CLIENT, {
        realm: ShortString, exclusive: Bit, passive: Bit, active: Bit, write: Bit, read: Bit
    }
    AccessRequestOk = (30, 11), "access.request-ok", BROKER, { ticket: Short }
    ExchangeDeclare = (40, 10), "exchange.declare", CLIENT, {
        ticket: Short, exchange: ShortString, type: ShortString, passive: Bit, durable: Bit, auto_delete: Bit,
        internal: Bit, nowait: Bit, arguments: Table
    }
    ExchangeDeclareOk = (40, 11), "exchange.declare-ok", BROKER, {}
    ExchangeDelete = (40, 20), "exchange.delete", CLIENT, {
        ticket: Short, exchange: ShortString, if_unused: Bit, nowait: Bit
    }
    ExchangeDeleteOk = (40, 21), "exchange.delete-ok", BROKER, {}
    ExchangeBind = (40, 30), "exchange.bind", CLIENT, {
        ticket: Short, destination: ShortString, source: ShortString, routing_key: ShortString, nowait: Bit,
        arguments: Table
    }
    ExchangeBindOk = (40, 31), "exchange.bind-ok", BROKER, {}
    ExchangeUnbind = (40, 40), "exchange.unbind", CLIENT, {
        ticket: Short, destination: ShortString, source: ShortString, routing_key: ShortString, nowait: Bit,
        arguments: Table
    }
    ExchangeUnbindOk = (40, 51), "exchange.unbind-ok", BROKER, {}
    QueueDeclare = (50, 10), "queue.declare", CLIENT, {
        ticket: Short, queue: ShortString, passive: Bit, durable: Bit, exclusive: Bit, auto_delete: Bit, nowait: Bit,
        arguments: Table
    }
    QueueDeclareOk = (50, 11), "queue.declare-ok", BROKER, {
        queue: ShortString, message_count: Long, consumer_count: Long
    }
    QueueBind = (50, 20), "queue.bind", CLIENT, {
        ticket: Short, queue: ShortString, exchange: ShortString, routing_key: ShortString, nowait: Bit,
        arguments: Table
    }
    QueueBindOk = (50, 21), "queue.bind-ok", BROKER, {}
    QueuePurge = (50, 30), "queue.purge", CLIENT, { ticket: Short, queue: ShortString, nowait: Bit }
    QueuePurgeOk = (50, 31), "queue.purge-ok", BROKER, { message_count: Long }
    QueueDelete = (50, 40), "queue.delete", CLIENT, {
        ticket: Short, queue: ShortString, if_unused: Bit, if_empty: Bit, nowait: Bit
    }
    QueueDeleteOk = (50, 41), "queue.delete-ok", BROKER, { message_count: Long }
    QueueUnbind = (50, 50), "queue.unbind", CLIENT, {
        ticket: Short, queue: ShortString, exchange: ShortString, routing_key: ShortString, arguments: Table
    }
    QueueUnbindOk = (50, 51), "queue.unbind-ok", BROKER, {}
    BasicQos = (60, 10), "basic.qos", CLIENT, { prefetch_size: Long, prefetch_count: Short, global: Bit }
    BasicQosOk = (60, 11), "basic.qos-ok", BROKER, {}
    BasicConsume = (60, 20), "basic.consume", CLIENT, {
        ticket: Short, queue: ShortString, consumer_tag: ShortString, no_local: Bit, no_ack: Bit, exclusive: Bit,
        nowait: Bit, arguments: Table
    }
    BasicConsumeOk = (60, 21), "basic.consume-ok", BROKER, { consumer_tag: ShortString }
    BasicCancel = (60, 30), "basic.cancel", EITHER, { consumer_tag: ShortString, nowait: Bit }
    BasicCancelOk = (60, 31), "basic.cancel-ok", EITHER, { consumer_tag: ShortString }
    BasicPublish = (60, 40), "basic.publish", CLIENT, {
        ticket: Short, exchange: ShortString, routing_key: ShortString, mandatory: Bit, immediate: Bit
    }
    BasicReturn = (60, 50), "basic.return", BROKER, {
        reply_code: Short, reply_text: ShortString, exchange: ShortString, routing_key: ShortString
    }
    BasicDeliver = (60, 60), "basic.deliver", BROKER, {
        consumer_tag: ShortString, delivery_tag: LongLong, redelivered: Bit, exchange: ShortString,
        routing_key: ShortString
    }
    BasicGet = (60, 70), "basic.get", CLIENT, { ticket: Short, queue: ShortString, no_ack: Bit }
    BasicGetOk = (60, 71), "basic.get-ok", BROKER, {
        delivery_tag: LongLong, redelivered: Bit, exchange: ShortString, routing_key: ShortString,
        message_count: Long
    }
    BasicGetEmpty = (60, 72), "basic.get-empty", BROKER, { cluster_id: ShortString }
    BasicAck = (60, 80), "basic.ack", EITHER, { delivery_tag: LongLong, multiple: Bit }
    BasicReject = (60, 90), "basic.reject", CLIENT, { delivery_tag: LongLong, requeue: Bit }
    BasicRecoverAsync = (60, 100), "basic.recover-async", CLIENT, { requeue: Bit }
    BasicRecover = (60, 110), "basic.recover", CLIENT, { requeue: Bit }
    BasicRecoverOk = (60, 111), "basic.recover-ok", BROKER, {}
    BasicNack = (60, 120), "basic.nack", EITHER, { delivery_tag: LongLong, multiple: Bit, requeue: Bit }
    ConfirmSelect = (85, 10), "confirm.select", CLIENT, { nowait: Bit }
    ConfirmSelectOk = (85, 11), "confirm.select-ok", BROKER, {}
    TxSelect = (90, 10), "tx.select", CLIENT, {}
    TxSelectOk = (90, 11), "tx.select-ok", BROKER, {}
    TxCommit = (90, 20), "tx.commit", CLIENT, {}
    TxCommitOk = (90, 21), "tx.commit-ok", BROKER, {}
    TxRollback = (90, 30), "tx.rollback", CLIENT, {}
    TxRollbackOk = (90, 31), "tx.rollback-ok", BROKER, {}
}

impl Method {
    /// Returns the request that this method answers on a channel, unless it carries content.
    pub(crate) fn request(self) -> Option<Method> {
        Some(match self {
            Method::BasicGetEmpty => Method::BasicGet,
            Method::TxCommitOk => Method::TxCommit,
            Method::TxRollbackOk => Method::TxRollback,
            Method::TxSelectOk => Method::TxSelect,
            Method::ChannelOpenOk => Method::ChannelOpen,
            Method::ChannelFlowOk => Method::ChannelFlow,
            Method::AccessRequestOk => Method::AccessRequest,
            Method::ExchangeDeclareOk => Method::ExchangeDeclare,
            Method::ExchangeDeleteOk => Method::ExchangeDelete,
            Method::ExchangeBindOk => Method::ExchangeBind,
            Method::ExchangeUnbindOk => Method::ExchangeUnbind,
            Method::QueueDeclareOk => Method::QueueDeclare,
            Method::QueueBindOk => Method::QueueBind,
            Method::QueueUnbindOk => Method::QueueUnbind,
            Method::QueuePurgeOk => Method::QueuePurge,
            Method::QueueDeleteOk => Method::QueueDelete,
            Method::BasicQosOk => Method::BasicQos,
            Method::BasicConsumeOk => Method::BasicConsume,
            Method::BasicCancelOk => Method::BasicCancel,
            Method::BasicRecoverOk => Method::BasicRecover,
            Method::ConfirmSelectOk => Method::ConfirmSelect,
            _ => return None,
        })
    }

    /// Says whether a content header and a body follow this method.
    pub(crate) fn has_content(self) -> bool {
        matches!(self, Method::BasicPublish | Method::BasicDeliver | Method::BasicGetOk | Method::BasicReturn)
    }
}
