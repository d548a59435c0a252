//! The trouble that a test plans for one kind of request.

use crate::Mishap;

/// What befalls the deliveries of one command, or of its undo. At first, nothing does.
#[derive(Debug, Default)]
pub struct Script {
    /// The mishap, and how many more deliveries meet it.
    mishap: Option<(Mishap, usize)>,
    pub(super) held: bool,
}

impl Script {
    /// Every delivery meets `mishap`.
    pub fn always(&mut self, mishap: Mishap) {
        self.times(usize::MAX, mishap);
    }

    /// The next `count` deliveries meet `mishap`.
    pub fn times(&mut self, count: usize, mishap: Mishap) {
        self.mishap = Some((mishap, count));
    }

    /// Requests wait in their queue, as they do while a participant is down.
    pub fn hold(&mut self) {
        self.held = true;
    }

    /// Ends the trouble. What was held is delivered when the simulation next runs.
    pub fn mend(&mut self) {
        *self = Self::default();
    }

    pub(super) fn next_mishap(&mut self) -> Option<Mishap> {
        let (mishap, left) = self.mishap.as_mut()?;
        *left = left.checked_sub(1)?;
        Some(*mishap)
    }
}
