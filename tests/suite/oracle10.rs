//! The 1.0 parser against an independent encoder, the serde_amqp and fe2o3-amqp-types crates.

use amqp_pcap::Analysis;
use fe2o3_amqp_types::messaging::{AmqpValue, Header, MessageId, Properties};
use fe2o3_amqp_types::performatives::Transfer;
use proptest::prelude::*;
use serde_amqp::described::Described;
use serde_amqp::descriptor::Descriptor;
use serde_amqp::primitives::{Array, Dec32, Symbol, Timestamp, Uuid};
use serde_amqp::{Value as Amqp, to_vec};
use serde_json::{Value, json};

use crate::run::{Trace, seeded};
use crate::talk::Talk;
use crate::talk::v10::{CLIENT, frame};

/// A value, and its JSON.
fn value() -> impl Strategy<Value = (Amqp, Value)> {
    macro_rules! plain {
        ($variant:ident, $strategy:expr) => {
            $strategy.prop_map(|v| (Amqp::$variant(v), json!(v)))
        };
    }
    let numbers = prop_oneof![
        plain!(Ubyte, any::<u8>()),
        plain!(Ushort, any::<u16>()),
        plain!(Uint, prop_oneof![0..3u32, any::<u32>()]),
        plain!(Ulong, prop_oneof![0..3u64, any::<u64>()]),
        plain!(Byte, any::<i8>()),
        plain!(Short, any::<i16>()),
        plain!(Int, prop_oneof![-3..3i32, any::<i32>()]),
        plain!(Long, prop_oneof![-3..3i64, any::<i64>()]),
        any::<i16>().prop_map(|v| (Amqp::Float((f32::from(v) / 4.0).into()), json!(f64::from(v) / 4.0))),
        any::<i32>().prop_map(|v| (Amqp::Double((f64::from(v) / 8.0).into()), json!(f64::from(v) / 8.0))),
    ];
    let scalar = prop_oneof![
        4 => numbers,
        1 => Just((Amqp::Null, Value::Null)),
        1 => plain!(Bool, any::<bool>()),
        1 => plain!(Char, any::<char>()),
        1 => any::<i64>().prop_map(|v| (Amqp::Timestamp(Timestamp::from(v)), json!(v))),
        1 => any::<[u8; 4]>().prop_map(|v| (Amqp::Decimal32(Dec32::from(v)), json!({"decimal_hex": const_hex::encode(v)}))),
        1 => any::<[u8; 16]>().prop_map(|v| (Amqp::Uuid(Uuid::from(v)), json!(uuid::Uuid::from_bytes(v).to_string()))),
        1 => any::<u8>().prop_map(|v| (Amqp::Binary(vec![0xff, v].into()), json!({"hex": format!("ff{v:02x}")}))),
        1 => ".{0,150}".prop_map(|v| (Amqp::String(v.clone()), json!(v))),
        1 => "[a-z]{0,9}".prop_map(|v| (Amqp::Symbol(Symbol::from(&*v)), json!(v))),
        1 => prop::collection::vec(any::<i32>(), 0..80).prop_map(|v| (Amqp::Array(Array(v.iter().map(|&v| Amqp::Int(v)).collect())), json!(v))),
    ];
    scalar.prop_recursive(4, 24, 4, |inner| {
        let list = prop::collection::vec(inner.clone(), 0..4).prop_map(|items| {
            let (values, expected): (Vec<_>, Vec<_>) = items.into_iter().unzip();
            (Amqp::List(values), Value::Array(expected))
        });
        let described = (0x100..u64::MAX, list.clone()).prop_map(|(code, (value, expected))| {
            (
                Amqp::Described(Box::new(Described { descriptor: Descriptor::Code(code), value })),
                json!({"descriptor": code, "value": expected}),
            )
        });
        let map = prop::collection::btree_map("[a-z]{0,8}", inner, 0..4).prop_map(|entries| {
            let values = entries.iter().map(|(key, (value, _))| (Amqp::String(key.clone()), value.clone())).collect();
            (Amqp::Map(values), entries.into_iter().map(|(key, (_, expected))| (key, expected)).collect())
        });
        prop_oneof![list, described, map]
    })
}

fn published(handle: u32, settled: bool, sections: &[Vec<u8>]) -> Value {
    let transfer = Transfer {
        handle: handle.into(),
        delivery_id: Some(handle / 2),
        delivery_tag: Some(vec![1].into()),
        message_format: Some(0),
        settled: Some(settled),
        more: false,
        rcv_settle_mode: None,
        state: None,
        resume: false,
        aborted: false,
        batchable: true,
    };
    let mut talk = Talk::default();
    let body = [to_vec(&transfer).unwrap(), sections.concat()].concat();
    talk.login_v10("shop").attach(handle, true, "/queues/q").client(&frame(CLIENT, &body));
    let analysis = Analysis::new().reader("talk", std::io::Cursor::new(talk.pcap())).payload_bytes(1 << 20);
    Trace::of_analysis(analysis).events("publish").next().unwrap().clone()
}

proptest! {
    #![proptest_config(seeded(192))]

    #[test]
    fn any_value_reads_back((value, expected) in value(), handle: u32, settled: bool) {
        let record = published(handle, settled, &[to_vec(&AmqpValue(Amqp::List(vec![value]))).unwrap()]);
        prop_assert_eq!(serde_json::from_str::<Value>(record["body"].as_str().unwrap()).unwrap(), json!([expected]));
        prop_assert_eq!(&record["routing_key"], "q");
    }

    #[test]
    fn the_header_and_properties_read_back(text in "[a-z]{1,40}", id: u64, (priority, ttl) in (5u8.., 1u32..), seconds in 1i64..1 << 40) {
        let header = Header::builder().durable(true).priority(priority).ttl(ttl).build();
        let properties = Properties::builder()
            .message_id(MessageId::Ulong(id))
            .correlation_id(text.clone())
            .subject(format!("s{text}"))
            .reply_to(format!("/queues/{text}"))
            .content_type(Symbol::from("text/plain"))
            .creation_time(Timestamp::from(seconds * 1000 + 999))
            .group_id(format!("g{text}"))
            .build();
        let record = published(0, false, &[to_vec(&header), to_vec(&properties), to_vec(&AmqpValue(&text))].map(Result::unwrap));
        let expected = json!({
            "content_type": "text/plain", "delivery_mode": 2, "priority": priority, "correlation_id": text, "reply_to": text,
            "expiration": ttl.to_string(), "message_id": id.to_string(), "timestamp": seconds, "app_id": format!("g{text}"),
        });
        prop_assert_eq!(&record["properties"], &expected);
        prop_assert_eq!([&record["amqp10"]["subject"], &record["body"]], [&json!(format!("s{text}")), &json!(text)]);
    }
}
