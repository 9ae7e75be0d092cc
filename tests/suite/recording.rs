//! Traces a folder of `testdata/recordings`, and compares the records with what its clients logged.
//!
//! A folder holds captures of RabbitMQ 4.2 and `truth.jsonl.zst`, which has a line for each message that a client sent
//! or received. There a publish has an `id`, such as `p1`, and a delivery names its publish in `of`. Federation links
//! and shovels kept no log.

use std::fs::File;

use serde_json::{Value, json};

use crate::run::{Output, Trace, analyze, testdata};

pub(crate) struct Recording {
    files: String,
    pub(crate) trace: Trace,
    /// Each line of the clients' log, with the record of the same message.
    messages: Vec<(Value, Value)>,
}

impl Recording {
    pub(crate) fn of(name: &str) -> Recording {
        Recording::in_folder("recordings", name)
    }

    pub(crate) fn in_folder(parent: &str, name: &str) -> Recording {
        let folder = testdata().join(parent).join(name);
        let names = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut paths: Vec<String> =
            names.filter(|file| file.ends_with(".pcap.zst")).map(|file| format!("{parent}/{name}/{file}")).collect();
        paths.sort();
        let files = paths.join(" ");
        let trace = analyze(&format!("{files} --json")).trace();
        let log = zstd::decode_all(File::open(folder.join("truth.jsonl.zst")).unwrap()).unwrap();
        let messages = pair(Trace::parse(str::from_utf8(&log).unwrap()), &trace);
        Recording { files, trace, messages }
    }

    pub(crate) fn analyze(&self, flags: &str) -> Output {
        analyze(&format!("{} {flags}", self.files))
    }

    /// Gives the record of the publish that the log calls so.
    pub(crate) fn publish(&self, name: &str) -> &Value {
        &self.messages.iter().find(|(logged, _)| logged["id"] == name).unwrap().1
    }

    /// Gives the record ids of the publishes with these numbers in the log.
    pub(crate) fn ids(&self, numbers: impl IntoIterator<Item = u32>) -> Value {
        numbers.into_iter().map(|number| self.publish(&format!("p{number}"))["id"].clone()).collect()
    }

    /// Gives the record of each delivery in the log, with that of the publish that it really came from.
    pub(crate) fn deliveries(&self) -> Vec<(&Value, &Value)> {
        let known = self.messages.iter().filter_map(|(logged, record)| Some((record, logged["of"].as_str()?)));
        let deliveries: Vec<_> = known.map(|(record, name)| (record, self.publish(name))).collect();
        assert!(!deliveries.is_empty());
        deliveries
    }

    /// Use this where the messages differ, so that nothing excuses a doubt.
    #[track_caller]
    pub(crate) fn assert_links_are_decided(&self) {
        for (delivery, publish) in self.deliveries() {
            assert_eq!(delivery["publish"]["id"], publish["id"], "{delivery}");
        }
    }

    /// A link must be decided unless the log calls it `optional`, and must never be wrong. Gives the number of links
    /// that are wrong and have said what they assume.
    #[track_caller]
    pub(crate) fn count_wrong_assumptions(&self) -> usize {
        let mut wrong = 0;
        for (logged, record) in self.messages.iter().filter(|(logged, _)| logged.get("of").is_some()) {
            let link = &record["publish"];
            let is_right = match logged["of"].as_str().map(|name| self.publish(name)) {
                Some(publish) if logged["optional"] == true => allows(link, publish) || link["more_candidates"] == true,
                Some(publish) => link["id"] == publish["id"],
                None => link.is_null() || link["or_uncaptured"] == true,
            };
            assert!(is_right || link["assumes"].is_array() && link["id"].is_number(), "{record}\nis {logged}");
            wrong += usize::from(!is_right);
        }
        wrong
    }

    /// Use this where identical messages came from several channels, so that doubt is fair but a wrong answer is not.
    #[track_caller]
    pub(crate) fn assert_links_are_sound(&self) {
        for (delivery, publish) in self.deliveries() {
            assert!(allows(&delivery["publish"], publish), "{delivery}\ncame from {publish}");
        }
    }
}

/// Tells whether a link names this publish, or has it among its candidates.
pub(crate) fn allows(link: &Value, publish: &Value) -> bool {
    let named = if link["id"].is_null() { link["candidates"].clone() } else { json!([link["id"]]) };
    named.as_array().is_some_and(|ids| ids.contains(&publish["id"]))
}

/// A channel keeps its order, so its n-th line of a kind in the log is its n-th record of that kind.
fn pair(log: Trace, trace: &Trace) -> Vec<(Value, Value)> {
    let mut unpaired = trace.0.clone();
    let with_record = |logged: Value| {
        let is_alike = |record: &Value| {
            ["event", "client_ip", "client_port"].iter().all(|key| record[key] == logged[key])
                && logged.get("channel").is_none_or(|channel| *channel == record["channel"])
        };
        let place = unpaired.iter().position(is_alike).unwrap_or_else(|| panic!("No record shows {logged}"));
        let record = unpaired.remove(place);
        for key in ["user", "vhost", "exchange", "routing_key", "queue", "body_size", "outcome"] {
            let may_be_unknown =
                record[key].is_null() && logged["hidden"].as_array().is_some_and(|keys| keys.contains(&json!(key)));
            assert!(
                may_be_unknown || logged.get(key).is_none_or(|value| *value == record[key]),
                "{key} of {record}\nis not {logged}"
            );
        }
        (logged, record)
    };
    log.0.into_iter().map(with_record).collect()
}
