//! The launches by time, the slowest first.

use super::text::{escape, shortened, table, time};
use crate::{Peak, Profile, TimedLaunch};
use std::cmp::Reverse;
use std::time::Duration;

pub fn section(timing: &Profile) -> String {
    let sizes: Vec<_> = timing.dims.iter().map(|(name, size)| format!("{} = {size}", escape(name))).collect();
    let sizes = if sizes.is_empty() { String::new() } else { format!(", with {}", sizes.join(", ")) };
    let [run, upload, download] = [timing.run, timing.upload, timing.download].map(time);
    let mut html = format!(
        "<p>A run takes <strong>{run}</strong> on {}{sizes}. Copying the inputs there takes {upload} more, and the \
         outputs back {download}.</p>\n",
        escape(&timing.device)
    );
    html += &match timing.peak {
        Some(Peak { operations_per_second, bytes_per_second }) => format!(
            "<p>The measured peak is {:.1} GFLOP/s in a large matrix product, and {:.1} GB/s in a pass over a large tensor. \
             A launch is held beside whichever it is nearer, and can pass it when its tensors stay in a cache. \
             The time of one in a loop is the sum over its turns.</p>\n",
            operations_per_second / 1e9,
            bytes_per_second / 1e9
        ),
        None => "<p>The device's peak could not be measured.</p>\n".into(),
    };

    let total = timing.launches.iter().map(|timed| timed.time).sum::<Duration>().max(Duration::from_nanos(1));
    let mut launches: Vec<_> = timing.launches.iter().enumerate().collect();
    launches.sort_by_key(|(_, timed)| Reverse(timed.time));
    let rows = launches.into_iter().map(|(number, timed)| {
        let &TimedLaunch { ref launch, time: took, operations, bytes, share_of_peak } = timed;
        let rate = |amount: Option<f64>| match amount {
            Some(amount) if amount > 0.0 && !took.is_zero() => format!("{:.1}", amount / took.as_secs_f64() / 1e9),
            _ => String::new(),
        };
        let of_peak = |share: f64| format!("{:.0}% <meter value=\"{share:.3}\"></meter>", 100.0 * share);
        vec![
            format!("<a href=\"#launch-{number}\">{number} {}</a>", escape(&launch.name)),
            shortened(&format!("{} {}", launch.result.shape, launch.result.dtype), 40),
            if took.is_zero() { "skipped".into() } else { time(took) },
            format!("{:.1}%", 100.0 * took.div_duration_f64(total)),
            rate(operations),
            rate(bytes),
            share_of_peak.map(of_peak).unwrap_or_default(),
        ]
    });
    html + &table("times", &["Launch", "Result", "Time", "Of the run", "GFLOP/s", "GB/s", "Of the peak"], rows)
}
