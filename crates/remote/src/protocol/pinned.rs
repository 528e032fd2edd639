//! The messages that peers in the field send, which every later release must read and write alike. A plan's own
//! fields are pinned by the artifacts' fixtures.

use super::encoding::recode;
use super::{Channel, Frame, Reply, Request};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::io::Cursor;
use tensmith_plan::Tensor;

const REQUESTS: &str = r#"
    "List"
    "Examine"
    {"Open":{"spec":"Auto","threads":null,"cache":true}}
    {"Open":{"spec":"Cpu","threads":2,"cache":false}}
    {"Open":{"spec":{"OpenCl":1},"threads":null,"cache":true}}
    {"Open":{"spec":{"Cuda":0},"threads":null,"cache":true}}
    {"Offer":[{"kind":{"dtype":"f32","shape":[2,3]},"hash":"af13"}]}
    "Upload"
    {"Use":[3,"SetInputs"]}
    {"Use":[3,"Run"]}
    {"Use":[3,"Outputs"]}
    {"Use":[3,"Evaluate"]}
    {"Use":[3,{"Time":10}]}
    {"Use":[3,{"Profile":10}]}
    {"Unload":3}
    {"Work":[[1,2],"Nothing"]}
    {"Work":[[],"Wait"]}
    {"Work":[[],{"Get":1}]}
    {"Work":[[],{"Copy":["Sent",1]}]}
    {"Work":[[],{"Zeros":[{"dtype":"u8","shape":[]},1]}]}
    {"Work":[[],{"Call":{"plan":3,"inputs":[{"Held":[1,[2,3]]},"Sent"],"outputs":[2]}}]}
    {"Work":[[],{"Build":{"files":[["a.cl","t"]],"defines":[["N","8"]],"options":["-w"],"instances":["k<int>"]}}]}
    {"Work":[[],{"Launch":{"program":3,"dispatch":{"kernel":0,"global":[8],"local":null,"wait":true},"arguments":[{"Tensor":{"tensor":"Sent","normalized":false}},"Null",{"Value":["u8",[7]]},{"Local":4},{"Sampler":{"normalized":true,"linear":true,"edge":"Mirror"}}]}}]}
"#;

const REPLIES: &str = r#"
    {"Progress":[1,2]}
    "Done"
    {"Listing":{"devices":[],"absent":[{"kind":"cuda","reason":"r","help":null}]}}
    {"Findings":[]}
    {"Wanted":[0,2]}
    {"Loaded":[3,{"built":1,"cached":2}]}
    {"Times":[{"secs":1,"nanos":2}]}
    {"Made":{"types":[{"dtype":"u8","shape":[]}],"steady":true}}
    {"Built":[3,[{"name":"k","parameters":[{"text":"t","kind":{"Pointer":{"element":{"dtype":"f32","lanes":4},"writes":true}}},{"text":"t","kind":"Local"},{"text":"t","kind":{"Value":{"element":null,"bytes":8}}},{"text":"t","kind":{"Image":{"axes":2,"writes":false}}},{"text":"t","kind":"Sampler"}],"max_group":1,"firm_max_group":1,"required_group":[1,1,1],"spare_local_bytes":1,"has_dynamic_local":false}]]}
    {"Failed":{"Usage":"c"}}
    {"Failed":{"Unavailable":{"cause":"c","help":"h"}}}
    {"Failed":{"Build":{"compiler":"c","kernel":"k","nodes":["n"],"log":"l","excerpt":null,"device":"d","folder":"/f","help":"h"}}}
    {"Failed":{"Plan":"c"}}
    {"Failed":{"Input":{"message":"m","help":null}}}
    {"Failed":{"Limit":"c"}}
    {"Failed":{"Driver":"c"}}
    {"Failed":{"Fault":"c"}}
    {"Failed":{"Refused":{"kernel":"k","nodes":[],"cause":"c","limit":64}}}
    {"Failed":{"Lost":{"cause":"c","help":null,"earlier":true}}}
    {"Failed":{"Remote":{"cause":"c","help":"h"}}}
"#;

/// A message may gain fields, which an older reader skips.
fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(name, old)| new.get(name).is_some_and(|new| holds(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(a, b)| holds(a, b))
        }
        _ => new == old,
    }
}

fn assert_pinned<M: Serialize + DeserializeOwned + Send>(lines: &str) {
    for line in lines.trim().lines() {
        let old: Value = serde_json::from_str(line).unwrap();
        let new: Value = recode(&recode::<M>(&old).expect(line)).unwrap();
        assert!(holds(&new, &old), "{line} is now written as {new}");
    }
}

#[test]
fn every_message_keeps_its_names_and_shape() {
    assert_pinned::<Request>(REQUESTS);
    assert_pinned::<Reply>(REPLIES);
}

#[test]
fn a_frame_keeps_its_bytes() {
    let mut channel = Channel::new(Cursor::new(Vec::new()));
    let tensor = Tensor::from_slice(&[2], &[1i16, -2]).unwrap();
    channel.send(Frame::new(&Reply::Done, vec![tensor]).unwrap(), &|_| {}).unwrap();
    let expected = b"\x1a\0\0\0\x92\xa4Done\x91\x82\xa5dtype\xa3i16\xa5shape\x91\x02\x01\0\xfe\xff";
    assert_eq!(channel.stream().get_ref().escape_ascii().to_string(), expected.escape_ascii().to_string());
}
