//! Shows how many orders have ended: as a bar on a terminal, and elsewhere as a line now and then.

use std::convert::Infallible;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const LINE_EVERY: Duration = Duration::from_secs(5);

pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(orders: usize) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} orders ended, {elapsed}");
        let bar = ProgressBar::new(orders as u64).with_finish(ProgressFinish::AndClear);
        Self(bar.with_style(style.expect("the template is sound")))
    }

    pub fn one_ended(&self) {
        self.0.inc(1);
    }

    pub fn tell(&self, news: &str) {
        self.0.suspend(|| eprintln!("{news}"));
    }

    /// Shows signs of life while no order ends.
    pub async fn keep_showing(&self) -> Infallible {
        loop {
            if self.0.is_hidden() {
                tokio::time::sleep(LINE_EVERY).await;
                let (ended, all) = (self.0.position(), self.0.length().unwrap_or(0));
                self.tell(&format!("{ended}/{all} orders ended"));
            } else {
                self.0.tick();
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
    }
}
