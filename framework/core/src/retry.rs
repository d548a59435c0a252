use std::time::Duration;

/// How often a command is tried, and how long the saga rests between attempts.
///
/// The rest doubles with each attempt, up to a ceiling, and is shortened by up to a quarter at
/// random. After an attempt that got no answer, it starts from the step's timeout if that is
/// longer, so that a participant that is down does not come back to a heap of resends.
///
/// ```
/// # use std::time::Duration;
/// # use amends_core::Retry;
/// const QUICK: Retry = Retry::attempts(3).backoff(Duration::from_millis(50), Duration::from_secs(1));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    pub(crate) attempts: u32,
    first: Duration,
    ceiling: Duration,
}

impl Retry {
    /// 14 attempts, resting from 250 ms to 5 minutes: patience for at least 13 minutes.
    pub const DEFAULT: Self =
        Self { attempts: 14, first: Duration::from_millis(250), ceiling: Duration::from_mins(5) };

    /// The default backoff with this many attempts, the first included.
    pub const fn attempts(attempts: u32) -> Self {
        Self { attempts, ..Self::DEFAULT }
    }

    /// Sets the first rest and the longest.
    #[must_use]
    pub const fn backoff(self, first: Duration, ceiling: Duration) -> Self {
        Self { first, ceiling, ..self }
    }

    /// The rest after `spent` failed attempts, starting from no less than `floor`.
    pub(crate) fn rest(&self, spent: u32, floor: Duration, seed: u64) -> Duration {
        let doubling = 2u32.saturating_pow(spent.saturating_sub(1));
        let full = self.first.max(floor).saturating_mul(doubling).min(self.ceiling);
        full - (full / 4).mul_f64(fastrand::Rng::with_seed(seed).f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_patience_outlasts_thirteen_minutes() {
        for seed in 0..100 {
            let rests = (1..Retry::DEFAULT.attempts)
                .map(|spent| Retry::DEFAULT.rest(spent, Duration::ZERO, seed));
            assert!(rests.sum::<Duration>() > Duration::from_mins(13));
        }
    }

    #[test]
    fn rests_double_up_to_the_ceiling_and_differ_by_seed() {
        let retry = Retry::attempts(9).backoff(Duration::from_secs(4), Duration::from_secs(20));
        for (spent, full) in [(1, 4.0), (2, 8.0), (3, 16.0), (4, 20.0), (u32::MAX, 20.0)] {
            let [one, other] = [1, 2].map(|seed| retry.rest(spent, Duration::ZERO, seed));
            assert!((full * 0.75..=full).contains(&one.as_secs_f64()), "{spent}: {one:?}");
            assert_ne!(one, other);
        }
    }
}
