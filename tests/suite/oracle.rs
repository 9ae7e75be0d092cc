//! The 0-9-1 parser against an independent encoder, the amq-protocol crate.

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame, WriteContext, gen_frame};
use amq_protocol::protocol::basic::{AMQPMethod as Basic, AMQPProperties, Publish};
use amq_protocol::protocol::{AMQPClass, queue};
use amq_protocol::types::{AMQPValue, DecimalValue, FieldTable};
use proptest::prelude::*;
use serde_json::{Map, Value, json};

use crate::run::{Trace, seeded};
use crate::talk::Talk;

fn encode(frames: &[AMQPFrame]) -> Vec<u8> {
    frames.iter().flat_map(|frame| gen_frame(frame)(WriteContext::from(Vec::new())).unwrap().write).collect()
}

/// A field value, and what the record should say of it.
fn value() -> impl Strategy<Value = (AMQPValue, Value)> {
    let scalar = prop_oneof![
        any::<bool>().prop_map(|v| (AMQPValue::Boolean(v), json!(v))),
        any::<i8>().prop_map(|v| (AMQPValue::ShortShortInt(v), json!(v))),
        any::<u8>().prop_map(|v| (AMQPValue::ShortShortUInt(v), json!(v))),
        any::<i16>().prop_map(|v| (AMQPValue::ShortInt(v), json!(v))),
        any::<u16>().prop_map(|v| (AMQPValue::ShortUInt(v), json!(v))),
        any::<i32>().prop_map(|v| (AMQPValue::LongInt(v), json!(v))),
        any::<u32>().prop_map(|v| (AMQPValue::LongUInt(v), json!(v))),
        any::<i64>().prop_map(|v| (AMQPValue::LongLongInt(v), json!(v))),
        any::<u64>().prop_map(|v| (AMQPValue::Timestamp(v), json!(v))),
        any::<i16>().prop_map(|v| (AMQPValue::Float(f32::from(v) / 4.0), json!(f64::from(v) / 4.0))),
        any::<i32>().prop_map(|v| (AMQPValue::Double(f64::from(v) / 8.0), json!(f64::from(v) / 8.0))),
        (0..100_000u32)
            .prop_map(|v| (AMQPValue::DecimalValue(DecimalValue { scale: 2, value: v }), json!(f64::from(v) / 100.0))),
        "[^\0]{0,20}".prop_map(|v| (AMQPValue::LongString(v.as_str().into()), json!(v))),
        any::<u8>().prop_map(|v| (AMQPValue::ByteArray(vec![0xff, v].into()), json!({"hex": format!("ff{v:02x}")}))),
        Just((AMQPValue::Void, Value::Null)),
    ];
    scalar.prop_recursive(4, 24, 4, |inner| {
        let array = prop::collection::vec(inner.clone(), 0..4).prop_map(|items| {
            let (values, expected): (Vec<_>, Vec<_>) = items.into_iter().unzip();
            (AMQPValue::FieldArray(values.into()), Value::Array(expected))
        });
        prop_oneof![array, table(inner).prop_map(|(table, expected)| (AMQPValue::FieldTable(table), expected))]
    })
}

fn table(value: impl Strategy<Value = (AMQPValue, Value)>) -> impl Strategy<Value = (FieldTable, Value)> {
    prop::collection::btree_map("[^\0]{0,8}", value, 0..5).prop_map(|entries| {
        let (mut table, mut expected) = (FieldTable::default(), Map::new());
        for (name, (value, json)) in entries {
            table.insert(name.as_str().into(), value);
            expected.insert(name, json);
        }
        (table, Value::Object(expected))
    })
}

fn properties() -> impl Strategy<Value = (AMQPProperties, Value)> {
    (any::<u16>(), "[^\0]{0,12}", any::<u8>(), any::<u64>(), table(value())).prop_map(
        |(flags, text, octet, time, headers)| {
            let (mut properties, mut expected, mut flags) = (AMQPProperties::default(), Map::new(), flags);
            macro_rules! maybe {
            ($name:literal, $setter:ident, $value:expr, $json:expr) => {
                flags = flags.rotate_left(1);
                if flags & 1 == 1 {
                    properties = properties.$setter($value);
                    expected.insert($name.into(), json!($json));
                }
            };
            ($($name:literal $setter:ident)*) => {$(
                let own = format!("{}{text}", $name);
                maybe!($name, $setter, own.as_str().into(), own);
            )*};
        }
            maybe!("content_type" with_content_type "content_encoding" with_content_encoding "reply_to" with_reply_to);
            maybe!("correlation_id" with_correlation_id "expiration" with_expiration "message_id" with_message_id);
            maybe!("type" with_type "user_id" with_user_id "app_id" with_app_id "cluster_id" with_cluster_id);
            maybe!("headers", with_headers, headers.0, headers.1);
            maybe!("delivery_mode", with_delivery_mode, octet, octet);
            maybe!("priority", with_priority, !octet, !octet);
            maybe!("timestamp", with_timestamp, time, time);
            (properties, Value::Object(expected))
        },
    )
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_publish_reads_back(
        (exchange, key, body) in ("[^\0]{0,20}", "[^\0]{0,20}", "[^\0]{1,40}"),
        (channel, mandatory) in (1..=u16::MAX, any::<bool>()),
        (properties, expected) in properties(),
    ) {
        let publish = Publish { exchange: exchange.as_str().into(), routing_key: key.as_str().into(), mandatory, immediate: false };
        let header = AMQPContentHeader { class_id: 60, body_size: body.len() as u64, properties };
        let mut talk = Talk::default();
        talk.login("shop").client(&encode(&[
            AMQPFrame::Method(channel, AMQPClass::Basic(Basic::Publish(publish))),
            AMQPFrame::Header(channel, header),
            AMQPFrame::Body(channel, body.clone().into()),
        ]));
        prop_assert_eq!(
            Trace::of(&talk).pick("publish", "channel exchange routing_key mandatory properties body"),
            json!([[channel, exchange, key, mandatory, expected, body]])
        );
    }

    #[test]
    fn a_declaration_reads_back(name in "[^\0]{1,20}", flags in any::<[bool; 4]>(), (arguments, expected) in table(value())) {
        let [passive, durable, exclusive, auto_delete] = flags;
        let declare = queue::Declare { queue: name.as_str().into(), passive, durable, exclusive, auto_delete, nowait: true, arguments };
        let mut talk = Talk::default();
        talk.login("shop").client(&encode(&[AMQPFrame::Method(1, AMQPClass::Queue(queue::AMQPMethod::Declare(declare)))]));
        prop_assert_eq!(
            Trace::of(&talk).pick("queue.declare", "queue passive durable exclusive auto_delete arguments"),
            json!([[name, passive, durable, exclusive, auto_delete, expected]])
        );
    }
}
