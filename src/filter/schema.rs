//! `--schema`: the names and types of a JSON body's fields, without their values.

use serde_json::Value;

use crate::model::{Form, Message, Withholding};

/// At most this many different shapes are listed for the items of one array.
const MOST_SHAPES: usize = 8;

fn shape(value: &Value) -> Value {
    match value {
        Value::Null => "null".into(),
        Value::Bool(_) => "boolean".into(),
        Value::Number(number) => if number.is_f64() { "number" } else { "integer" }.into(),
        Value::String(_) => "string".into(),
        Value::Object(entries) => entries.iter().map(|(name, value)| (name.clone(), shape(value))).collect(),
        Value::Array(items) => {
            let mut shapes = Vec::new();
            for own in items.iter().map(shape) {
                if shapes.len() <= MOST_SHAPES && !shapes.contains(&own) {
                    shapes.push(if shapes.len() < MOST_SHAPES { own } else { "...".into() });
                }
            }
            shapes.into()
        }
    }
}

pub(super) fn apply(message: &mut Message) {
    match message.json_body() {
        Some(json) => message.rewrite_body(Form::Schema, shape(&json).to_string().as_bytes()),
        None => message.withhold(Withholding::NotJson),
    }
}
