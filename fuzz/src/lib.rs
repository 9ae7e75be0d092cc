//! Mutations that change a length would break the sequence numbers of a capture file. So for the stages above
//! TCP the input is only what the peers write: `\xfe\xfd`, a byte that says who and how, and the data.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/suite/talk/mod.rs"]
mod talk;

use std::net::SocketAddrV4;

pub fn capture(input: &[u8]) -> Vec<u8> {
    let mut talk = talk::Talk::default();
    let clients = [(); 4].map(|()| talk.connect().id);
    replay(talk, clients, input)
}

/// The clients connect to this port, and the last has done so before the capture.
pub fn capture_on(port: u16, input: &[u8]) -> Vec<u8> {
    let mut talk = talk::Talk::default();
    let connect = |talk: &mut talk::Talk, number: u8| {
        let ends =
            [SocketAddrV4::new([10, 0, 1, number].into(), 40_000), SocketAddrV4::new([10, 0, 0, 1].into(), port)];
        talk.connect_between(ends).id
    };
    let [first, second, third] = [1, 2, 3].map(|number| connect(&mut talk, number));
    let last = talk.unseen(|talk| connect(talk, 4));
    replay(talk, [first, second, third, last], input)
}

fn replay(mut talk: talk::Talk, clients: [talk::Client; 4], input: &[u8]) -> Vec<u8> {
    let mut rest = input;
    while let [0xfe, 0xfd, how, tail @ ..] = rest {
        let end = tail.windows(2).position(|pair| pair == [0xfe, 0xfd]).unwrap_or(tail.len());
        let data;
        (data, rest) = tail.split_at(end);
        let write = |talk: &mut talk::Talk| {
            let turn = talk.on(clients[usize::from(how & 3)]).wait(if how & 16 == 0 { 0 } else { 20_000 });
            let turn = if how & 4 == 0 { turn.client(data) } else { turn.broker(data) };
            if how & 0xe0 == 0xe0 {
                turn.hang_up();
            }
        };
        if how & 8 == 0 { write(&mut talk) } else { talk.unseen(write) }
    }
    talk.pcap()
}
