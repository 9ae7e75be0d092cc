//! `extract`, with and without `--scrub`.

use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;
use serde_json::json;

use crate::run::{Output, Trace, analyze, assert_has, command, saved, seeded};
use crate::talk::frames::*;
use crate::talk::{PASSWORD, Talk, packets, v10};

/// Gives the new file, and what was said.
fn extract_from(arguments: &[&str]) -> (Vec<u8>, Output) {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out.pcapng");
    let output = command(&[&["extract", "-w", out.to_str().unwrap()], arguments].concat(), Vec::new());
    assert_eq!(folder.path().read_dir().unwrap().count(), usize::from(output.status == 0), "{}", output.stderr);
    assert!(output.status != 0 || out.metadata().unwrap().permissions().mode() & 0o077 == 0);
    (std::fs::read(out).unwrap_or_default(), output)
}

fn extract(pcap: &[u8], flags: &str) -> (Vec<u8>, Output) {
    let input = saved("");
    std::fs::write(&input, pcap).unwrap();
    extract_from(&[input.to_str().unwrap()].into_iter().chain(flags.split_whitespace()).collect::<Vec<_>>())
}

fn holds(file: &[u8], part: impl AsRef<[u8]>) -> bool {
    memchr::memmem::find(file, part.as_ref()).is_some()
}

const STORY: &str = "user queue outcome body_size publish/user publish/match";

#[test]
fn a_delivery_brings_its_publisher_and_no_other_client() {
    let mut talk = Talk::default();
    talk.login("shop").publish("", "q", "wanted");
    talk.login("bystander").publish("", "other", "private");
    talk.login("billing").consume("q").deliver("q", "", "q", "wanted").ack(1);
    let (file, output) = extract(&talk.pcap(), "-q q");
    let own = |packet: &&packets::Packet| !holds(&packet.bytes[26..34], [10, 0, 1, 2]);
    assert!(talk.packets(|| 1448).iter().filter(own).all(|packet| holds(&file, &packet.bytes)));
    assert!(!holds(&file, "bystander") && !holds(&file, "private"));
    assert!(holds(&file, "deliver: user billing, queue q, outcome acked, published by shop in packet 11"));
    assert_eq!(Trace::of_pcap(file).pick("deliver", STORY), Trace::of(&talk).pick("deliver", STORY));
    assert_has(&output.stderr, "It holds passwords and bodies");
}

#[test]
fn an_ambiguous_link_stays_ambiguous() {
    let mut talk = Talk::default();
    let [first, second] = ["one", "two"].map(|user| talk.login(user).id);
    let billing = talk.login("billing").consume("q").id;
    talk.on(first).publish("", "q", "same");
    talk.on(second).publish("", "q", "same");
    talk.on(billing).deliver("q", "", "q", "same").ack(1);
    let (file, _) = extract(&talk.pcap(), "-q q");
    assert_eq!(Trace::of_pcap(file).pick("deliver", "publish/match"), json!(["ambiguous"]));
}

#[test]
fn a_port_that_is_used_again_brings_only_the_wanted_connection() {
    let mut talk = Talk::default();
    for user in ["earlier", "wanted", "later"] {
        let turn = talk.connect_from("10.0.1.1:40000".parse().unwrap()).client(GREETING).offer(user).admit();
        turn.publish("", "q", user).hang_up().wait(5);
    }
    let (file, _) = extract(&talk.pcap(), "-u wanted");
    assert!(holds(&file, "wanted") && !holds(&file, "earlier") && !holds(&file, "later"));
}

#[test]
fn both_sides_of_a_translation_or_a_proxy_come_along() {
    let keys = "user client_ip outcome publish/user";
    for name in ["statements/nat-masquerade.pcap.zst", "statements/sidecar-redirect.pcap.zst", "proxy/both-legs.pcap"] {
        let after = Trace::of_pcap(extract_from(&[name, "--scrub"]).0);
        let before = analyze(&format!("{name} --json")).trace();
        for event in ["publish", "deliver"] {
            assert_eq!(after.pick(event, keys), before.pick(event, keys), "{name}");
        }
    }
}

/// Every secret is made of `~` and `^`, which no stand-in has.
fn secretive_talk() -> Talk {
    let secret = |number: usize| format!("{}{}", "~".repeat(20 + 700 * number), "^~".repeat(number + 2));
    let mut talk = Talk::default();
    let shop = talk.login("shop").select_confirms().id;
    let billing = talk.login("billing").consume("q").id;
    let modern = talk.login_v10("modern").attach(0, true, "/queues/q").id;
    for number in 0..4 {
        let nested = entry("card", b'F', &long(&text_entry("~~~~~~", "^^^^^^")));
        let properties = headers(&[nested, text_entry("token", &secret(0))]);
        let body = secret(number);
        talk.on(shop).client(&publish(1, "", "q", &properties, body.as_bytes())).confirm(number as u64 + 1);
        // The broker cuts the body into other frames than the client did.
        let pieces: Vec<u8> = body.as_bytes().chunks(500).flat_map(|piece| frame(3, 1, piece)).collect();
        let content = [content_header(1, body.len(), &properties), pieces].concat();
        talk.on(billing).deliver_content("q", ("", "q"), false, &content).ack_last();

        let body = secret(number + 4);
        let application = v10::described(0x74, &v10::map(&[&v10::string("token"), &v10::string(&secret(0))]));
        talk.on(modern).send(number as u32, &[application, v10::data(&body)].concat());
        let content = content_header(1, body.len(), &headers(&[text_entry("token", &secret(0))]));
        talk.on(billing).deliver_content("q", ("", "q"), false, &[content, frame(3, 1, body.as_bytes())].concat());
    }
    talk
}

/// Looks at the payloads alone, as any header may hold these bytes by chance.
fn leaks(file: &[u8]) -> bool {
    let mut payloads = Vec::new();
    let mut rest = file;
    while let Ok((after, block)) = pcap_parser::parse_block_le(rest) {
        if let pcap_parser::Block::EnhancedPacket(packet) = block {
            payloads.extend_from_slice(&packet.data[54..packet.caplen as usize]);
        }
        rest = after;
    }
    assert!(!payloads.is_empty());
    payloads.windows(3).any(|three| three.iter().all(|byte| b"~^".contains(byte))) || holds(&payloads, &PASSWORD[5..])
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn any_segments_in_any_number_of_copies_are_scrubbed(sizes in prop::collection::vec(1..600usize, 8), again in 1..900usize) {
        let talk = secretive_talk();
        let mut sizes = sizes.into_iter().cycle();
        let mut all = talk.packets(|| sizes.next().unwrap());
        all.extend(talk.packets(|| again));
        all.sort_by_key(|packet| packet.micros);
        let (file, _) = extract(&packets::pcap(&all, usize::MAX), "--scrub");
        prop_assert!(!leaks(&file));
        let after = Trace::of_pcap(file);
        prop_assert_eq!(after.pick("deliver", "publish/match"), json!(vec!["unique"; 8]));
        prop_assert_eq!(after.pick("deliver", STORY), Trace::of(&talk).pick("deliver", STORY));
    }

    #[test]
    fn no_loss_or_damage_lets_a_secret_through(
        size in 20..500usize,
        lost in prop::collection::vec(any::<prop::sample::Index>(), 0..25),
        snap_length in prop_oneof![Just(usize::MAX), 70..300usize],
    ) {
        let mut all = secretive_talk().packets(|| size);
        for place in lost {
            all.remove(place.index(all.len()));
        }
        prop_assert!(!leaks(&extract(&packets::pcap(&all, snap_length), "--scrub").0));
    }
}

#[test]
fn the_test_for_leaks_finds_them() {
    assert!(leaks(&extract(&secretive_talk().pcap(), "").0));
}

#[test]
fn what_is_not_understood_is_zeroed_and_counted() {
    let mut talk = Talk::default();
    let unknown = method(1, (99, 1), &[b"~~~~~~~~"]);
    talk.login("shop").client(&unknown).client(&[b'~'; 300]).publish("", "q", "after");
    let (file, output) = extract(&talk.pcap(), "--scrub");
    assert!(!leaks(&file));
    assert_has(&output.stderr, "308B zeroed");
    assert_eq!(Trace::of_pcap(file).pick("publish", "user body_size"), json!([["shop", 5]]));
}

#[test]
fn a_body_that_is_a_value_shows_no_structure_and_keeps_its_link() {
    let value =
        |text| v10::described(0x77, &v10::map(&[&v10::string("~~~~~~"), &v10::string(text), v10::TRUE, v10::NULL]));
    let mut talk = Talk::default();
    let turn = talk.login_v10("shop").attach(0, true, "/queues/q").attach(1, false, "/queues/q");
    turn.send(0, &value("^^^^~")).send(1, &value("^^^^^")).receive(0, &v10::delivered("q", &value("^^^^^")));
    let (file, _) = extract(&talk.pcap(), "--scrub");
    assert!(!leaks(&file));
    let trace = Trace::of_pcap(file);
    assert_eq!(trace.pick("deliver", "publish/id")[0], trace.pick("publish", "id")[1]);
    assert_eq!(trace.events("capture.malformed").count(), 0);
}

#[test]
fn a_headers_exchange_routes_a_scrubbed_message_alike() {
    let mut talk = Talk::default();
    let mut turn = talk.login("shop").declare_exchange("x", "headers");
    for (queue, tenant) in [("first", "~~~1"), ("second", "~~~2")] {
        let arguments = long(&[text_entry("x-match", "all"), text_entry("tenant", tenant)].concat());
        turn = turn.call((50, 20), &[&[0, 0], &short(queue), &short("x"), &short(""), &[0], &arguments], &[]);
    }
    turn.client(&publish(1, "x", "", &headers(&[text_entry("tenant", "~~~2")]), b"body"));
    let (file, _) = extract(&talk.pcap(), "--scrub");
    assert!(!leaks(&file));
    assert_eq!(Trace::of_pcap(file).pick("publish", "routed_queues"), json!([["second"]]));
}

#[test]
fn rules_remove_more() {
    let mut talk = Talk::default();
    let ids = [&[0x04, 0x80][..], &short("kept-id"), &short("~~~~~~~")].concat();
    talk.login("shop").client(&publish(1, "", "q", &ids, b"body"));
    assert!(leaks(&extract(&talk.pcap(), "--scrub").0));
    let rules = saved("[redact]\nheaders = ['message_id']");
    let flags = format!("--rules {}", rules.display());
    let (file, output) = extract(&talk.pcap(), &format!("--scrub {flags}"));
    assert!(!leaks(&file) && holds(&file, "kept-id"));
    assert!(!output.stderr.contains("fitted nothing"), "{}", output.stderr);
    assert_eq!(extract(&talk.pcap(), &flags).1.status, 2);
}

#[test]
fn tls_is_zeroed_and_its_keys_are_left_out() {
    let arguments = ["proxy/v2-tls.pcap", "--keylog", "tls/keys.log"];
    let (plain, said) = extract_from(&arguments);
    assert_has(&said.stderr, "without their keys");
    let (with_keys, _) = extract_from(&["tls/embedded.pcapng"]);
    let before = analyze("tls/embedded.pcapng --json").trace();
    assert_eq!(Trace::of_pcap(with_keys).pick("deliver", STORY), before.pick("deliver", STORY));
    let (scrubbed, said) = extract_from(&["tls/embedded.pcapng", "--scrub"]);
    assert_has(&said.stderr, "zeroed whole");
    assert!(!holds(&plain, "_SECRET") && !holds(&scrubbed, "_SECRET") && !holds(&scrubbed, "CLIENT_"));
}

#[test]
fn a_run_that_fails_writes_nothing() {
    for (arguments, status, cause) in [
        (&["shop.pcap", "-q", "none"][..], 1, "nothing is selected"),
        (&["-"], 2, "can be read only once"),
        (&["absent.pcap"], 1, "absent.pcap"),
    ] {
        let (_, output) = extract_from(arguments);
        assert_eq!(output.status, status);
        assert_has(&output.stderr, cause);
    }
    let input = saved("capture");
    assert_eq!(command(&["extract", input.to_str().unwrap(), "-w", input.to_str().unwrap()], Vec::new()).status, 2);
    assert_has(&command(&["extract", "shop.pcap", "-w", "/dev/full"], Vec::new()).stderr, "No space left");
}

#[test]
fn mqtt_and_stomp_keep_their_story_and_lose_their_secrets() {
    let field = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let packet = |first: u8, parts: &[&[u8]]| [&[first, parts.concat().len() as u8][..], &parts.concat()].concat();
    let pair = [&[0x26][..], &field("card"), &field("~~~~~~")].concat();
    let properties = [&[pair.len() as u8][..], &pair].concat();
    let will = [properties.clone(), field("last/will"), field("^^^^^^")].concat();
    let login =
        [&field("MQTT")[..], &[5, 0xc6, 0, 60], &properties, &field("id"), &will, &field("device"), &field(PASSWORD)];
    let mut talk = Talk::default();
    let turn = talk.connect().client(&packet(0x10, &login)).broker(&packet(0x20, &[&[0, 0, 0]]));
    turn.client(&packet(0x30, &[&field("a/b"), &properties, b"~~~^^^"])).client(&packet(0xe0, &[&[0], &properties]));
    let connect = format!("CONNECT\naccept-version:1.2\nlogin:web\npasscode:{PASSWORD}\ntoken:~~~~\n\n\0");
    let turn = talk.connect().client(connect.as_bytes()).broker(b"CONNECTED\nversion:1.2\nserver:RabbitMQ/4\n\n\0\n");
    let turn = turn.client(
        b"SEND\ndestination:/queue/q\nid:~~~~\n\n^^^^\0SEND\ndestination:/queue/q\ncontent-length:7\n\n~~~\0^^^\0",
    );
    turn.broker(b"ERROR\nmessage:bad\n\nSEND\ncard:~~~~\0");
    for snap_length in [usize::MAX, 80, 100] {
        let pcap = packets::pcap(&talk.packets(|| 1448), snap_length);
        assert!(!leaks(&extract(&pcap, "--scrub").0), "{snap_length}");
    }
    let after = Trace::of_pcap(extract(&talk.pcap(), "--scrub").0);
    assert_eq!(after.pick("publish", "user body_size"), json!([["device", 6], ["web", 4], ["web", 7]]));
}

#[test]
fn older_connections_keep_their_users_and_queues() {
    let lists = "--connections midstream/connections.json --consumers midstream/consumers.json";
    let before = analyze(&format!("midstream/capture.pcap {lists} --json")).trace();
    assert!(before.events("deliver").any(|delivery| delivery["user"].is_string() && delivery["queue"].is_string()));
    let arguments: Vec<&str> = ["midstream/capture.pcap", "--scrub"].into_iter().chain(lists.split(' ')).collect();
    let after = Trace::of_pcap(extract_from(&arguments).0);
    for event in ["publish", "deliver"] {
        assert_eq!(after.pick(event, "user vhost queue outcome"), before.pick(event, "user vhost queue outcome"));
    }
}
