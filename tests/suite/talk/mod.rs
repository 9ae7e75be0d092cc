//! Writes conversations between clients and a broker, so that a test shows its point and not its bytes.

pub(crate) mod frames;
pub(crate) mod packets;
pub(crate) mod v10;

use std::net::{Ipv4Addr, SocketAddrV4};

use self::frames::{EMPTY_TABLE, GREETING, NO_PROPERTIES, content, long, method, short};
use self::packets::{Flag, Packet, Write};

/// 2026-01-01T00:00:00Z.
const START: u64 = 1_767_225_600_000_000;
pub(crate) const PASSWORD: &str = "open-sesame";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Client(usize);

#[derive(Clone, Default)]
pub(crate) struct Talk {
    micros: u64,
    is_unseen: bool,
    ends: Vec<[SocketAddrV4; 2]>,
    delivery_tags: Vec<u64>,
    pub(crate) writes: Vec<Write>,
}

/// One connection, while something is said on its channel 1.
pub(crate) struct Turn<'a> {
    talk: &'a mut Talk,
    pub(crate) id: Client,
}

impl Talk {
    /// The n-th client is 10.0.1.n:4000n, counted from 1.
    pub(crate) fn connect(&mut self) -> Turn<'_> {
        let number = self.ends.len() as u32 + 1;
        self.connect_from(SocketAddrV4::new(
            Ipv4Addr::from_bits(0x0a00_0100 + number),
            40_000 + (number % 20_000) as u16,
        ))
    }

    pub(crate) fn connect_from(&mut self, address: SocketAddrV4) -> Turn<'_> {
        self.connect_between([address, SocketAddrV4::new(Ipv4Addr::new(10, 0, 0, 1), 5672)])
    }

    /// The broker's host answers the SYN with a reset.
    pub(crate) fn connect_in_vain(&mut self) {
        let id = self.connect().id;
        self.writes.pop();
        self.on(id).reset_by_broker();
    }

    pub(crate) fn connect_between(&mut self, ends: [SocketAddrV4; 2]) -> Turn<'_> {
        self.ends.push(ends);
        self.delivery_tags.push(0);
        self.on(Client(self.ends.len() - 1)).write(true, Flag::Syn, &[]).write(false, Flag::Syn, &[])
    }

    pub(crate) fn login(&mut self, user: &str) -> Turn<'_> {
        self.connect().client(GREETING).offer(user).admit()
    }

    pub(crate) fn on(&mut self, id: Client) -> Turn<'_> {
        Turn { talk: self, id }
    }

    pub(crate) fn wait(&mut self, millis: u64) {
        self.micros += millis * 1000;
    }

    /// What happens in there is not captured.
    pub(crate) fn unseen<T>(&mut self, story: impl FnOnce(&mut Talk) -> T) -> T {
        self.is_unseen = true;
        let result = story(self);
        self.is_unseen = false;
        result
    }

    pub(crate) fn packets(&self, size: impl FnMut() -> usize) -> Vec<Packet> {
        packets::segments(&self.writes, &self.ends, size)
    }

    pub(crate) fn pcap(&self) -> Vec<u8> {
        packets::pcap(&self.packets(|| 1448), usize::MAX)
    }
}

impl Turn<'_> {
    fn write(self, by_client: bool, flag: Flag, bytes: &[u8]) -> Self {
        self.talk.micros += 10;
        let (micros, captured) = (START + self.talk.micros, !self.talk.is_unseen);
        self.talk.writes.push(Write { micros, connection: self.id.0, by_client, flag, bytes: bytes.into(), captured });
        self
    }

    pub(crate) fn client(self, bytes: &[u8]) -> Self {
        self.write(true, Flag::Data, bytes)
    }

    pub(crate) fn broker(self, bytes: &[u8]) -> Self {
        self.write(false, Flag::Data, bytes)
    }

    pub(crate) fn wait(self, millis: u64) -> Self {
        self.talk.wait(millis);
        self
    }

    /// A request, and the answer whose number follows its own.
    pub(crate) fn call(self, (class, id): (u16, u16), request: &[&[u8]], answer: &[&[u8]]) -> Self {
        self.client(&method(1, (class, id), request)).broker(&method(1, (class, id + 1), answer))
    }

    pub(crate) fn offer(self, user: &str) -> Self {
        let response = long(format!("\0{user}\0{PASSWORD}").as_bytes());
        self.broker(&method(0, (10, 10), &[&[0, 9], EMPTY_TABLE, &long(b"PLAIN"), &long(b"en_US")])).client(&method(
            0,
            (10, 11),
            &[EMPTY_TABLE, &short("PLAIN"), &response, &short("en_US")],
        ))
    }

    /// Into the vhost `/`, with a heartbeat of 3 seconds, and opens channel 1.
    pub(crate) fn admit(self) -> Self {
        let tuning: &[u8] = &[0, 16, 0, 2, 0, 0, 0, 3];
        self.broker(&method(0, (10, 30), &[tuning]))
            .client(&[method(0, (10, 31), &[tuning]), method(0, (10, 40), &[&short("/"), &[0, 0]])].concat())
            .broker(&method(0, (10, 41), &[&[0]]))
            .call((20, 10), &[&[0]], &[EMPTY_TABLE])
    }

    pub(crate) fn declare_exchange(self, name: &str, kind: &str) -> Self {
        self.call((40, 10), &[&[0, 0], &short(name), &short(kind), &[0], EMPTY_TABLE], &[])
    }

    /// The broker finds it empty.
    pub(crate) fn declare_queue(self, name: &str) -> Self {
        self.call((50, 10), &[&[0, 0], &short(name), &[0], EMPTY_TABLE], &[&short(name), &[0; 8]])
    }

    /// A durable queue, which the broker finds empty and with this many consumers.
    pub(crate) fn declare_durable(self, name: &str, arguments: &[Vec<u8>], consumers: u32) -> Self {
        self.call(
            (50, 10),
            &[&[0, 0], &short(name), &[2], &long(&arguments.concat())],
            &[&short(name), &[0; 4], &consumers.to_be_bytes()],
        )
    }

    /// The broker shuts down, as each of its connections hears it.
    pub(crate) fn shut_down(self) -> Self {
        self.refuse(0, 320, "CONNECTION_FORCED - broker forced connection closure with reason 'shutdown'").hang_up()
    }

    pub(crate) fn bind(self, queue: &str, exchange: &str, key: &str) -> Self {
        self.call((50, 20), &[&[0, 0], &short(queue), &short(exchange), &short(key), &[0], EMPTY_TABLE], &[])
    }

    pub(crate) fn prefetch(self, count: u16) -> Self {
        self.call((60, 10), &[&[0; 4], &count.to_be_bytes(), &[0]], &[])
    }

    /// The consumer's tag is the queue's name.
    pub(crate) fn consume(self, queue: &str) -> Self {
        self.call((60, 20), &[&[0, 0], &short(queue), &short(queue), &[0], EMPTY_TABLE], &[&short(queue)])
    }

    pub(crate) fn select_confirms(self) -> Self {
        self.call((85, 10), &[&[0]], &[])
    }

    pub(crate) fn publish(self, exchange: &str, key: &str, body: &str) -> Self {
        self.client(&frames::publish(1, exchange, key, NO_PROPERTIES, body.as_bytes()))
    }

    pub(crate) fn confirm(self, number: u64) -> Self {
        self.broker(&method(1, (60, 80), &[&number.to_be_bytes(), &[0]]))
    }

    pub(crate) fn deliver(self, queue: &str, exchange: &str, key: &str, body: &str) -> Self {
        self.deliver_content(queue, (exchange, key), false, &content(1, NO_PROPERTIES, body.as_bytes()))
    }

    pub(crate) fn deliver_content(
        self,
        queue: &str,
        (exchange, key): (&str, &str),
        again: bool,
        content: &[u8],
    ) -> Self {
        self.talk.delivery_tags[self.id.0] += 1;
        let tag = self.last_tag().to_be_bytes();
        let deliver = method(1, (60, 60), &[&short(queue), &tag, &[again.into()], &short(exchange), &short(key)]);
        self.broker(&[&deliver, content].concat())
    }

    pub(crate) fn last_tag(&self) -> u64 {
        self.talk.delivery_tags[self.id.0]
    }

    pub(crate) fn ack(self, tag: u64) -> Self {
        self.client(&method(1, (60, 80), &[&tag.to_be_bytes(), &[0]]))
    }

    pub(crate) fn ack_last(self) -> Self {
        let tag = self.last_tag();
        self.ack(tag)
    }

    pub(crate) fn ack_through(self, tag: u64) -> Self {
        self.client(&method(1, (60, 80), &[&tag.to_be_bytes(), &[1]]))
    }

    pub(crate) fn reject(self, tag: u64, requeue: bool) -> Self {
        self.client(&method(1, (60, 90), &[&tag.to_be_bytes(), &[requeue.into()]]))
    }

    /// The broker closes channel 1, or with channel 0 the connection, over a publish.
    pub(crate) fn refuse(self, channel: u16, code: u16, text: &str) -> Self {
        let ids = if channel == 0 { (10, 50) } else { (20, 40) };
        self.broker(&method(channel, ids, &[&code.to_be_bytes(), &short(text), &[0, 60, 0, 40]]))
    }

    pub(crate) fn hang_up(self) -> Self {
        self.write(true, Flag::Fin, &[]).write(false, Flag::Fin, &[])
    }

    pub(crate) fn reset_by_broker(self) -> Self {
        self.write(false, Flag::Reset, &[])
    }
}
