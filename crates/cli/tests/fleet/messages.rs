//! The names and shapes of version 1, which agents in the field go on using. JSON stands in for MessagePack.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tensmith_remote::fleet::messages::{Admission, Answer, Ask, Visit};

const VISITS: &str = r#"
{"client":"ann","purpose":"Look","timeout":TIME}
{"client":"ann","purpose":"Use","timeout":TIME}
{"client":"ann","purpose":{"Lease":{"ticket":TICKET,"time":TIME}},"timeout":TIME}"#;

const ADMISSIONS: &str = r#""Admitted" "Taken" {"Refused":{"reason":"is full","help":"wait"}}"#;

const ASKS: &str = r#"
{"Register":AGENT} {"Lease":WANT} "Pool"
{"Outcome":"Admitted"} {"Outcome":"Taken"} {"Outcome":{"Unreachable":"is off"}}"#;

const ANSWERS: &str = r#"
{"Registered":{"trackers":["lab:1"]}}
{"Waiting":{"place":1,"waiting":2,"trackers":["lab:1"]}}
{"Granted":{"ticket":TICKET,"address":"pi:1"}}
{"Busy":{"machines":1,"ahead":2}}
{"UnknownKey":{"known":["pi"]}}
{"Unreachable":[["pi:1","is off"]]}
{"Pool":{"agents":[AGENT],"waiting":[WANT]}}
{"Failed":"cannot serve"}"#;

fn assert_kept<M: Serialize + DeserializeOwned>(messages: &str) {
    let messages = messages
        .replace("AGENT", r#"{"id":"a","key":"pi","address":"pi:1","devices":[["cpu","A53"]],"turn":2,"holder":"ann"}"#)
        .replace("WANT", r#"{"client":"ann","key":"pi","priority":-1,"wait":TIME}"#)
        .replace("TICKET", r#"{"agent":"a","turn":2}"#)
        .replace("TIME", r#"{"secs":1,"nanos":2}"#);
    for message in serde_json::Deserializer::from_str(&messages).into_iter::<Value>().map(Result::unwrap) {
        let read: M = serde_json::from_value(message.clone()).unwrap_or_else(|error| panic!("{message}: {error}"));
        assert_eq!(serde_json::to_value(read).unwrap(), message);
    }
}

#[test]
fn the_fleets_messages_are_read_and_written_as_version_1_has_them() {
    assert_kept::<Visit>(VISITS);
    assert_kept::<Admission>(ADMISSIONS);
    assert_kept::<Ask>(ASKS);
    assert_kept::<Answer>(ANSWERS);
}
