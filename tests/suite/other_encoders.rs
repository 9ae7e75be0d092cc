//! MQTT, STOMP, streams and WebSocket as other people's crates encode them, cut into segments anywhere.

use bytes::BytesMut;
use proptest::prelude::*;
use rabbitmq_stream_protocol::Request;
use rabbitmq_stream_protocol::codec::Encoder;
use rabbitmq_stream_protocol::commands::publish::PublishCommand;
use rabbitmq_stream_protocol::types::PublishedMessage;
use serde_json::{Value, json};
use stomp_parser::client::SendFrameBuilder;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};

use crate::run::{Trace, analyze_pcap, seeded};
use crate::speak::mqtt::Version::{V3, V5};
use crate::speak::websocket::{wrap_compressed, wrap_with};
use crate::speak::{stomp, stream};
use crate::talk::{Talk, packets};

#[derive(Clone, Debug)]
struct Sample {
    key: String,
    correlation: String,
    header: String,
    body: Vec<u8>,
    flag: bool,
}

fn samples() -> impl Strategy<Value = Vec<Sample>> {
    let body =
        prop_oneof![prop::collection::vec(any::<u8>(), 0..300), "[\n\r\\x00A-Z]{0,40}".prop_map(String::into_bytes)];
    let sample = ("[a-zü]{1,140}", "[a-z0-9-]{1,30}", "[ -9;-\\[é]{0,150}", body, any::<bool>());
    prop::collection::vec(
        sample.prop_map(|(key, correlation, header, body, flag)| Sample { key, correlation, header, body, flag }),
        1..6,
    )
}

fn sizes() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop_oneof![1usize..4, 1usize..200], 1..6)
}

/// Gives the key, the correlation id, the header and the body of each publish.
fn read(talk: &Talk, sizes: &[usize]) -> Vec<Value> {
    let mut sizes = sizes.iter().cycle();
    let pcap = packets::pcap(&talk.packets(|| *sizes.next().unwrap()), usize::MAX);
    let trace: Trace = analyze_pcap(pcap, "--json --payload-bytes all --strict --threads 1").trace();
    let row = |record: &Value| {
        let body = record["body"].as_str().unwrap();
        let body = if record["body_encoding"] == "hex" { const_hex::decode(body).unwrap() } else { body.into() };
        json!([
            record["routing_key"],
            record["properties"]["correlation_id"],
            record["properties"]["headers"]["note"],
            body
        ])
    };
    trace.events("publish").map(row).collect()
}

fn expected(samples: &[Sample]) -> Vec<Value> {
    samples.iter().map(|own| json!([own.key, own.correlation, own.header, own.body])).collect()
}

fn qos(sample: &Sample) -> mqttbytes::QoS {
    if sample.flag { mqttbytes::QoS::AtLeastOnce } else { mqttbytes::QoS::AtMostOnce }
}

fn in_mqtt_5(samples: &[Sample]) -> Talk {
    let mut bytes = BytesMut::new();
    for (id, sample) in (1..).zip(samples) {
        let mut publish = mqttbytes::v5::Publish::new(&sample.key, qos(sample), sample.body.clone());
        publish.pkid = if sample.flag { id } else { 0 };
        publish.properties = Some(mqttbytes::v5::PublishProperties {
            payload_format_indicator: Some(0),
            message_expiry_interval: sample.flag.then_some(9),
            topic_alias: None,
            response_topic: Some("answers".into()),
            correlation_data: Some(sample.correlation.clone().into()),
            user_properties: vec![("note".into(), sample.header.clone())],
            subscription_identifiers: Vec::new(),
            content_type: None,
        });
        publish.write(&mut bytes).unwrap();
    }
    let mut talk = Talk::default();
    V5.login(&mut talk, "lamp").client(&bytes);
    talk
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn mqtt_5_is_read_as_it_was_encoded(samples in samples(), sizes in sizes()) {
        prop_assert_eq!(read(&in_mqtt_5(&samples), &sizes), expected(&samples));
    }

    #[test]
    fn mqtt_3_is_read_as_it_was_encoded(samples in samples(), sizes in sizes()) {
        let mut bytes = BytesMut::new();
        for (id, sample) in (1..).zip(&samples) {
            let mut publish = mqttbytes::v4::Publish::new(&sample.key, qos(sample), sample.body.clone());
            publish.pkid = if sample.flag { id } else { 0 };
            publish.write(&mut bytes).unwrap();
        }
        let mut talk = Talk::default();
        V3.login(&mut talk, "shop:lamp").client(&bytes);
        let expected: Vec<Value> = samples.iter().map(|own| json!([own.key, null, null, own.body])).collect();
        prop_assert_eq!(read(&talk, &sizes), expected);
    }

    #[test]
    fn stomp_is_read_as_it_was_encoded(samples in samples(), sizes in sizes()) {
        let mut bytes = Vec::new();
        for sample in &samples {
            let mut builder = SendFrameBuilder::new(format!("/topic/{}", sample.key))
                .add_custom_header("correlation-id".into(), sample.correlation.clone())
                .add_custom_header("note".into(), sample.header.clone())
                .body(sample.body.clone());
            if sample.flag || sample.body.contains(&0) {
                builder = builder.content_length(sample.body.len() as u32);
            }
            bytes.extend(Into::<Vec<u8>>::into(builder.build()));
        }
        let mut talk = Talk::default();
        stomp::login(&mut talk, "shop").client(&bytes);
        prop_assert_eq!(read(&talk, &sizes), expected(&samples));
    }

    #[test]
    fn a_stream_is_read_as_it_was_encoded(mut samples in samples(), sizes in sizes()) {
        let message = |(id, sample): (u64, &Sample)| {
            let builder = rabbitmq_stream_protocol::message::Message::builder().body(sample.body.clone());
            let builder = builder.properties().correlation_id(sample.correlation.clone()).message_builder();
            let message = builder.application_properties().insert("note", sample.header.clone()).message_builder().build();
            PublishedMessage::new(id, message, None)
        };
        let mut bytes = Vec::new();
        Request::from(PublishCommand::new(0, (1..).zip(&samples).map(message).collect(), 1)).encode(&mut bytes).unwrap();
        let mut talk = Talk::default();
        stream::declare_publisher(stream::login(&mut talk, "shop"), "", "log").client(&bytes);
        samples.iter_mut().for_each(|sample| sample.key = "log".into());
        prop_assert_eq!(read(&talk, &sizes), expected(&samples));
    }

    #[test]
    fn websocket_is_read_in_any_fragments(samples in samples(), sizes in sizes(), fragment in 1usize..400, mask: [u8; 4]) {
        let encode = |_, by_client: bool, payload: &[u8]| {
            let mut bytes = Vec::new();
            for (place, part) in payload.chunks(fragment).enumerate() {
                let opcode = OpCode::Data(if place == 0 { Data::Binary } else { Data::Continue });
                for mut frame in [Frame::message(part.to_vec(), opcode, (place + 1) * fragment >= payload.len()), Frame::ping("?")] {
                    frame.header_mut().mask = by_client.then_some(mask);
                    frame.format(&mut bytes).unwrap();
                }
            }
            bytes
        };
        prop_assert_eq!(read(&wrap_with(in_mqtt_5(&samples), "", encode), &sizes), expected(&samples));
    }

    #[test]
    fn a_compressed_websocket_is_read_in_any_segments(samples in samples(), sizes in sizes(), keeps_history: bool) {
        prop_assert_eq!(read(&wrap_compressed(in_mqtt_5(&samples), keeps_history), &sizes), expected(&samples));
    }
}
