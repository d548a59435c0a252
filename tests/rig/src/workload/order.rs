use serde::{Deserialize, Serialize};

/// A saga's input. It says which path the saga takes, and how the handlers treat it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    /// Names the saga.
    pub number: u64,
    /// How it is started.
    pub via: Via,
    /// How wide its fan-out is.
    pub lines: u8,
    /// Whether a card is authorized, beside the fan-out.
    pub card: bool,
    /// Whether it waits for a signal.
    pub reviewed: bool,
    /// Whether something is shipped after the pivot.
    pub shipped: bool,
    /// Whether the first attempt at each command and undo fails, after making its writes.
    pub flaky: bool,
    /// What goes wrong for good.
    pub fate: Fate,
}

/// How a saga is started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Via {
    /// By a client.
    Client,
    /// In a caller's transaction.
    Outbox,
    /// In a caller's transaction that is rolled back, so not at all.
    RolledBack,
}

/// What becomes of an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    /// Nothing goes wrong.
    Fine,
    /// This step is rejected.
    Rejected(Step),
    /// Its caller cancels it, which races with the pivot.
    Cancelled,
    /// It waits for a signal that nobody sends.
    Ignored,
    /// A transactional handler makes its write, and outlasts its timeout once.
    Slow,
    /// An outside handler takes effect, and outlasts its timeout until the saga gives up.
    Hung,
}

/// A command of the saga.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Step {
    /// Transactional, for each line.
    Reserve,
    /// Outside.
    Authorize,
    /// Transactional, with a short timeout.
    Weigh,
    /// Outside, with a short timeout.
    Inspect,
    /// The pivot. Transactional.
    Capture,
    /// Outside, after the pivot.
    Ship,
    /// The last act of a rollback. Transactional.
    Close,
}

impl Step {
    /// Every step.
    pub const ALL: [Self; 7] = [
        Self::Reserve,
        Self::Authorize,
        Self::Weigh,
        Self::Inspect,
        Self::Capture,
        Self::Ship,
        Self::Close,
    ];
}

/// What one command leaves behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Effect {
    /// The order's number.
    pub saga: u64,
    /// The command.
    pub step: Step,
    /// The line, in a fan-out.
    pub item: u8,
}

impl Order {
    /// An order on the shortest path: one step and the pivot.
    pub fn plain(number: u64) -> Self {
        Self {
            number,
            via: Via::Client,
            lines: 1,
            card: false,
            reviewed: false,
            shipped: false,
            flaky: false,
            fate: Fate::Fine,
        }
    }

    /// An order drawn at random. Most are plain.
    pub fn random(number: u64, rng: &mut fastrand::Rng) -> Self {
        let fate = match rng.u32(..1000) {
            0..20 => Fate::Rejected(Step::Reserve),
            20..35 => Fate::Rejected(Step::Authorize),
            35..55 => Fate::Rejected(Step::Capture),
            55..85 => Fate::Cancelled,
            85..95 => Fate::Ignored,
            95..97 => Fate::Slow,
            97..102 => Fate::Hung,
            _ => Fate::Fine,
        };
        let elaborate = fate != Fate::Fine || rng.u8(..10) == 0;
        let mut maybe = || elaborate && rng.bool();
        let (card, reviewed, shipped, flaky) = (maybe(), maybe(), maybe(), maybe() && maybe());
        Self {
            number,
            via: if rng.u8(..20) == 0 { Via::Outbox } else { Via::Client },
            lines: if elaborate { rng.u8(1..=3) } else { 1 },
            card: card || fate == Fate::Rejected(Step::Authorize),
            reviewed,
            shipped,
            flaky,
            fate,
        }
    }

    /// The effect of one of its commands.
    pub fn effect(&self, step: Step, item: u8) -> Effect {
        Effect { saga: self.number, step, item }
    }
}
