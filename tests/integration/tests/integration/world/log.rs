//! What Amends logged in one test.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use amends_test_support::eventually;
use tokio::runtime::{Builder, Runtime};
use tracing::Dispatch;

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    /// A runtime whose threads write their warnings here.
    pub fn runtime(&self) -> Runtime {
        let log = self.clone();
        let lines = tracing_subscriber::fmt().with_env_filter("amends=warn").with_ansi(false);
        let dispatch = Dispatch::new(lines.with_writer(move || log.clone()).finish());
        let listen = move || std::mem::forget(tracing::dispatcher::set_default(&dispatch));
        let mut runtime = Builder::new_multi_thread();
        runtime.worker_threads(2).on_thread_start(listen).enable_all().build().unwrap()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap()).into_owned()
    }

    /// Waits for a line with `words`.
    pub async fn says(&self, words: &str) {
        eventually(words, async || self.text().contains(words).then_some(())).await;
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
