//! Breadth first, so that the first timeline to break a rule is a shortest; then at random.

use std::collections::HashMap;

use fastrand::Rng;

use super::model::{Model, Node};
use super::{Counterexample, Coverage, timeline};

/// In a sample, one move in this many is a fault while the budget lasts, drawn anew for each
/// sample so that faults fall late in long timelines too.
const FAULT_ODDS: [u32; 4] = [2, 6, 18, 54];

/// How much to explore.
pub(super) struct Effort {
    pub(super) states: usize,
    pub(super) samples: usize,
    pub(super) seed: u64,
}

/// At each node from the root on, the index of the move that was made.
type Choices = Vec<usize>;

pub(super) fn search(model: &Model, effort: &Effort) -> Result<Coverage, Counterexample> {
    cover(model, effort).map_err(|choices| {
        timeline::replay(model, &choices)
            .expect("a timeline broke a rule only once; stubs and invariants must keep no state")
    })
}

fn cover(model: &Model, effort: &Effort) -> Result<Coverage, Choices> {
    let root = model.root().map_err(|_| Choices::new())?;
    let coverage = breadth_first(model, root.clone(), effort.states)?;
    if coverage.exhaustive && !model.is_choreographed {
        return Ok(coverage);
    }
    let mut rng = Rng::with_seed(effort.seed);
    let failures = (0..effort.samples).filter_map(|_| sample(model, root.clone(), &mut rng).err());
    failures.min_by_key(Vec::len).map_or(Ok(Coverage { samples: effort.samples, ..coverage }), Err)
}

fn breadth_first(model: &Model, root: Node, limit: usize) -> Result<Coverage, Choices> {
    // A state is visited again only with fewer faults spent, since then more can follow from it.
    let mut fewest_faults = HashMap::from([(root.fingerprint(), 0)]);
    let mut trail = Trail::default();
    let mut level = vec![(root, None)];
    let mut exhaustive = true;
    while exhaustive && !level.is_empty() {
        let mut failures = Vec::new();
        for (node, mark) in std::mem::take(&mut level) {
            for (choice, step) in model.searched_moves(&node) {
                let mut next = node.clone();
                let played = model.play(&mut next, step);
                let fingerprint = next.fingerprint();
                let seen = fewest_faults.get(&fingerprint).copied();
                if played.is_err() || (seen.is_none() && model.check(&next).is_err()) {
                    failures.push((next.faults, mark, choice));
                } else if seen.is_none() && fewest_faults.len() >= limit {
                    exhaustive = false;
                } else if seen.is_none_or(|faults| next.faults < faults) {
                    fewest_faults.insert(fingerprint, next.faults);
                    level.push((next, Some(trail.extend(mark, choice))));
                }
            }
        }
        // These timelines are equally short, and the one with the fewest faults is the plainest.
        if let Some((_, mark, choice)) = failures.into_iter().min() {
            return Err(trail.choices(mark, choice));
        }
    }
    Ok(Coverage { states: fewest_faults.len(), exhaustive, samples: 0 })
}

/// Plays one random timeline until only a fault could move it.
fn sample(model: &Model, mut node: Node, rng: &mut Rng) -> Result<(), Choices> {
    let odds = FAULT_ODDS[rng.usize(..FAULT_ODDS.len())];
    let mut choices = Choices::new();
    while !node.is_at_rest() {
        let moves = model.moves(&node);
        let ordinary = moves.partition_point(|step| !step.is_fault);
        let faulty = ordinary < moves.len() && rng.u32(..odds) == 0;
        let choice = rng.usize(if faulty { ordinary..moves.len() } else { 0..ordinary });
        choices.push(choice);
        if model.play(&mut node, moves[choice]).and_then(|()| model.check(&node)).is_err() {
            return Err(choices);
        }
    }
    Ok(())
}

/// How each node was reached: the mark of the node before, unless that is the root, and the choice.
#[derive(Default)]
struct Trail(Vec<(Option<usize>, usize)>);

impl Trail {
    fn extend(&mut self, from: Option<usize>, choice: usize) -> usize {
        self.0.push((from, choice));
        self.0.len() - 1
    }

    fn choices(&self, from: Option<usize>, last: usize) -> Choices {
        let back = std::iter::successors(Some((from, last)), |(from, _)| Some(self.0[(*from)?]));
        let mut choices: Choices = back.map(|(_, choice)| choice).collect();
        choices.reverse();
        choices
    }
}
