use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::Plan;
use crate::checker::Findings;

/// What came of a chaos run, on one pairing or on all.
#[derive(Clone, Debug)]
pub struct Report {
    /// What it is about.
    pub title: &'static str,
    /// What was asked for.
    pub plan: Plan,
    /// How long it took.
    pub took: Duration,
    /// Sagas whose callers were told that they had completed.
    pub completed: u64,
    /// Sagas whose callers were told that they were compensated.
    pub compensated: u64,
    /// The faults that struck while sagas were running, by kind.
    pub struck: BTreeMap<String, u64>,
    /// What the checker found.
    pub findings: Findings,
    /// How many dead letters were found.
    pub dead_letters: usize,
    /// Anything else that is wrong, and what helps to find out why.
    pub complaints: Vec<String>,
}

impl Report {
    /// The report of a run that has done nothing yet.
    pub fn new(title: &'static str, plan: Plan) -> Self {
        Self {
            title,
            plan,
            took: Duration::ZERO,
            completed: 0,
            compensated: 0,
            struck: BTreeMap::new(),
            findings: Findings::default(),
            dead_letters: 0,
            complaints: Vec::new(),
        }
    }

    /// Whether all that was asked for was done, and nothing is wrong.
    pub fn passed(&self) -> bool {
        self.findings.is_clean()
            && self.dead_letters == 0
            && self.complaints.is_empty()
            && self.completed + self.compensated == self.plan.sagas
            && self.faults() >= self.plan.faults
    }

    pub(super) fn faults(&self) -> u64 {
        self.struck.values().sum()
    }

    pub(super) fn add(&mut self, other: Self) {
        self.complaints.extend((!other.passed()).then(|| format!("{} failed", other.title)));
        self.completed += other.completed;
        self.compensated += other.compensated;
        self.dead_letters += other.dead_letters;
        self.findings.add(other.findings);
        for (kind, count) in other.struck {
            *self.struck.entry(kind).or_default() += count;
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { title, plan, took, completed, compensated, .. } = self;
        let verdict = if self.passed() { "passed" } else { "FAILED" };
        writeln!(f, "\n{title}: {verdict} in {took:.0?}")?;
        writeln!(
            f,
            "  of {} sagas, {completed} completed and {compensated} were compensated",
            plan.sagas
        )?;
        let kinds: Vec<_> = self.struck.iter().map(|(kind, n)| format!("{kind} {n}")).collect();
        writeln!(f, "  of {} faults, {} struck: {}", plan.faults, self.faults(), kinds.join(", "))?;
        write!(f, "  {}, dead letters {}", self.findings, self.dead_letters)?;
        self.complaints.iter().try_for_each(|complaint| write!(f, "\n  ! {complaint}"))
    }
}
