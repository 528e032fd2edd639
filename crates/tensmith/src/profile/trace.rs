//! A profile as a trace.

use super::{Profile, TimedLaunch};
use crate::readable::micros;
use crate::{Result, files};
use serde_json::{Value, json};
use std::path::Path;
use std::time::Duration;

impl Profile {
    /// Writes a trace in Chrome's JSON format, which Perfetto opens. It shows one typical run: each copy and launch at
    /// its median time, end to end. The name of a model or a tensor file is refused.
    pub fn write_trace(&self, path: impl AsRef<Path>) -> Result<()> {
        const TRANSFERS: u32 = 1;
        const KERNELS: u32 = 2;
        let title = |what, track, name: &str| json!({ "ph": "M", "name": what, "pid": 1, "tid": track, "args": { "name": name } });
        let mut events = vec![
            title("process_name", TRANSFERS, &format!("{} ({})", self.device, self.device_name)),
            title("thread_name", TRANSFERS, "transfers"),
            title("thread_name", KERNELS, "kernels"),
        ];
        let mut now = Duration::ZERO;
        let mut add = |track, category: &str, name: &str, time: Duration, args: Value| {
            // A viewer rounds both figures to nanoseconds, and drops a slice that then overlaps the one before it.
            let (ts, dur) = (micros(now), micros(time.saturating_sub(Duration::from_nanos(2))));
            events.push(json!({ "ph": "X", "pid": 1, "tid": track, "cat": category, "name": name, "ts": ts, "dur": dur, "args": args }));
            now += time;
        };
        add(TRANSFERS, "transfer", "upload", self.upload, json!({}));
        for (number, TimedLaunch { launch, time, .. }) in self.launches.iter().enumerate() {
            let result = format!("{} {}", launch.result.shape, launch.result.dtype);
            let nodes = launch.nodes.join(", ");
            let args = json!({ "launch": number, "nodes": nodes, "result": result, "schedule": launch.schedule });
            add(KERNELS, "kernel", &launch.name, *time, args);
        }
        add(TRANSFERS, "transfer", "download", self.download, json!({}));
        files::write_report(path.as_ref(), &json!({ "displayTimeUnit": "ns", "traceEvents": events }).to_string())
    }
}
