//! The progress of a slow compile, on stderr. It has its own thread, since a driver can block for a whole build.

use crate::terminal;
use indicatif::{HumanBytes, ProgressDrawTarget, ProgressStyle};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Once};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use tensmith::Progress;

/// A compile that ends sooner shows nothing.
const QUIET: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

/// Shows progress until it is dropped.
pub struct ProgressBar {
    bar: indicatif::ProgressBar,
    /// In a log, the title is a line of its own.
    titled: Arc<Once>,
    /// Dropping the sender stops the thread.
    ticker: Option<(Sender<()>, JoinHandle<()>)>,
}

impl ProgressBar {
    pub fn start(doing: &str, model: &Path) -> Self {
        let name = terminal::escape(&model.file_name().unwrap_or_default().to_string_lossy());
        let title = format!("{doing} {name}");
        let style = ProgressStyle::with_template("{spinner} {prefix} [{bar:24}] {elapsed} {wide_msg}")
            .expect("the template is well formed")
            .progress_chars("=> ");
        let bar = indicatif::ProgressBar::hidden().with_style(style).with_prefix(title);
        bar.set_length(1);

        let (stop, stopped) = mpsc::channel();
        let titled = Arc::new(Once::new());
        let (shown, once) = (bar.clone(), titled.clone());
        let tick = move || {
            let busy_after = |wait| stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
            if !busy_after(QUIET) {
                return;
            }
            let stderr = ProgressDrawTarget::stderr();
            if stderr.is_hidden() {
                return tell_title(&shown, &once);
            }
            shown.set_draw_target(stderr);
            shown.tick();
            while busy_after(TICK) {
                shown.tick();
            }
            shown.finish_and_clear();
        };
        // Where no thread can be had, the compile goes on without a bar.
        let ticker = thread::Builder::new().spawn(tick).ok().map(|thread| (stop, thread));
        Self { bar, titled, ticker }
    }

    pub fn callback(&self) -> impl Fn(Progress) + Send + Sync + 'static {
        let (bar, titled, is_log) = (self.bar.clone(), self.titled.clone(), ProgressDrawTarget::stderr().is_hidden());
        move |progress| match progress {
            Progress::Queued { place, waiting } => {
                let message = format!("waiting for a machine, in place {place} of {waiting}");
                if !is_log {
                    return bar.set_message(message);
                }
                // After the place, the title would read as if the wait were over.
                tell_title(&bar, &titled);
                terminal::tell(&message);
            }
            Progress::Uploading { sent: 0, total } if is_log => {
                terminal::tell(&format!("uploading {} ...", HumanBytes(total)));
            }
            Progress::Uploading { sent, total } => {
                bar.set_length(total);
                bar.set_position(sent);
                bar.set_message(format!("{} of {} uploaded", HumanBytes(sent), HumanBytes(total)));
            }
            Progress::Importing => bar.set_message("reading the model"),
            Progress::Generating => bar.set_message("generating kernels"),
            Progress::Building { done, total } => {
                bar.set_length(total as u64);
                bar.set_position(done as u64);
                bar.set_message(format!("{done} of {total} kernels built"));
            }
            Progress::Interpreting => bar.set_message("running the reference"),
            Progress::Searching { nodes } => bar.set_message(format!("searching {nodes} nodes")),
            _ => {}
        }
    }

    /// The bar itself, for a command that draws its own kind of progress.
    pub fn handle(&self) -> indicatif::ProgressBar {
        self.bar.clone()
    }

    /// Prints each warning above the bar.
    pub fn warnings(&self) -> impl Fn(&str) + Send + Sync + 'static {
        let bar = self.bar.clone();
        move |warning| bar.suspend(|| terminal::warn(warning))
    }
}

fn tell_title(bar: &indicatif::ProgressBar, titled: &Once) {
    titled.call_once(|| terminal::tell(&format!("{} ...", bar.prefix())));
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.ticker.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
