//! Mutations that change a length would break the sequence numbers of a capture file. So for the stages above
//! TCP the input is only what the peers write: `\xfe\xfd`, a byte that says who and how, and the data.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/suite/talk/mod.rs"]
mod talk;

pub fn capture(input: &[u8]) -> Vec<u8> {
    let mut talk = talk::Talk::default();
    let clients = [(); 4].map(|()| talk.connect().id);
    let mut rest = input;
    while let [0xfe, 0xfd, how, tail @ ..] = rest {
        let end = tail.windows(2).position(|pair| pair == [0xfe, 0xfd]).unwrap_or(tail.len());
        let data;
        (data, rest) = tail.split_at(end);
        let write = |talk: &mut talk::Talk| {
            let turn = talk.on(clients[usize::from(how & 3)]).wait(if how & 16 == 0 { 0 } else { 20_000 });
            _ = if how & 4 == 0 { turn.client(data) } else { turn.broker(data) };
        };
        if how & 8 == 0 { write(&mut talk) } else { talk.unseen(write) }
    }
    talk.pcap()
}
