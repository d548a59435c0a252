//! Catches calls of one kind, so that a test can see them and choose what becomes of them.

use std::sync::{Arc, Mutex};

use amends_test_support::in_time;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// The traps on calls of type `T`, each with the fate `F` of what it catches.
pub struct Traps<T, F>(Mutex<Vec<(F, Trap<T>)>>);

pub struct Trap<T>(Arc<Inner<T>>);

struct Inner<T> {
    matches: Box<dyn Fn(&T) -> bool + Send + Sync>,
    most: Mutex<usize>,
    caught: watch::Sender<Vec<T>>,
    lifted: CancellationToken,
}

impl<T, F> Default for Traps<T, F> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone, F: Clone> Traps<T, F> {
    /// Sets a trap, ahead of those that are set already.
    pub fn set(&self, fate: F, matches: impl Fn(&T) -> bool + Send + Sync + 'static) -> Trap<T> {
        let inner = Arc::new(Inner {
            matches: Box::new(matches),
            most: Mutex::new(usize::MAX),
            caught: watch::Sender::default(),
            lifted: CancellationToken::new(),
        });
        self.0.lock().unwrap().insert(0, (fate, Trap(inner.clone())));
        Trap(inner)
    }

    /// The trap that catches `call`, if any does.
    pub fn spring(&self, call: &T) -> Option<(F, Trap<T>)> {
        let traps = self.0.lock().unwrap();
        let (fate, Trap(inner)) = traps.iter().find(|(_, Trap(inner))| {
            let has_room = inner.caught.borrow().len() < *inner.most.lock().unwrap();
            has_room && !inner.lifted.is_cancelled() && (inner.matches)(call)
        })?;
        inner.caught.send_modify(|caught| caught.push(call.clone()));
        Some((fate.clone(), Trap(inner.clone())))
    }
}

impl<T: Clone> Trap<T> {
    /// Has it catch only the first call.
    pub fn once(self) -> Self {
        *self.0.most.lock().unwrap() = 1;
        self
    }

    pub fn caught(&self) -> Vec<T> {
        self.0.caught.borrow().clone()
    }

    /// Waits until it has caught this many calls.
    pub async fn catches(&self, count: usize) -> Vec<T> {
        let mut caught = self.0.caught.subscribe();
        let enough = caught.wait_for(|caught| caught.len() >= count);
        in_time("a trap to spring", enough).await.unwrap().clone()
    }

    /// Waits for the first call.
    pub async fn sprung(&self) -> T {
        self.catches(1).await.swap_remove(0)
    }

    /// Lets go of what it holds, and catches no more.
    pub fn lift(&self) {
        self.0.lifted.cancel();
    }

    pub async fn lifted(&self) {
        self.0.lifted.cancelled().await;
    }
}
