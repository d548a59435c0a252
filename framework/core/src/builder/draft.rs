use std::time::Duration;

use super::{Slot, erase};
use crate::graph::{Call, Graph, Kind, Reader, Step};
use crate::id::{self, DefinitionId, StepId};
use crate::{Saga, limits};

/// A graph under construction, whose `root` is the sequence being added to.
pub(super) struct Draft {
    pub(super) graph: Graph,
    pub(super) mistakes: Vec<String>,
}

impl Draft {
    pub(super) fn new<S: Saga>() -> Self {
        let graph = Graph {
            id: DefinitionId { name: S::NAME.into(), version: S::VERSION },
            steps: Vec::new(),
            root: Vec::new(),
            readers: Vec::new(),
            deadline: None,
            pivot: None,
            check_input: |json| erase::validate::<S::Input>("the input", json),
            shape: 0,
            cast: None,
            has_lifecycle: false,
        };
        let mut draft = Self { graph, mistakes: Vec::new() };
        draft.check_name("the saga name", S::NAME);
        draft
    }

    pub(super) fn push(&mut self, name: &str, kind: Kind) -> StepId {
        let id = StepId::try_from(self.graph.steps.len()).unwrap_or(StepId::MAX);
        self.graph.steps.push(Step { name: name.into(), kind });
        self.graph.root.push(id);
        id
    }

    pub(super) fn call(&mut self, call: Call) -> StepId {
        self.check_name("the command name", &call.name);
        self.check_name("the participant name", &call.participant);
        if let Some(undo) = &call.undo {
            self.check_name("the undo name", undo);
        }
        self.push(&call.name.clone(), Kind::Call(call))
    }

    pub(super) fn slot<T>(&mut self, step: StepId, reader: Reader) -> Slot<T> {
        self.graph.readers.push(reader);
        Slot::new(step, self.graph.readers.len() - 1)
    }

    pub(super) fn check_name(&mut self, what: &str, name: &str) {
        self.mistakes.extend(id::check_name(what, name).err());
    }

    pub(super) fn compile(self) -> Result<Graph, Vec<String>> {
        let Self { mut graph, mut mistakes } = self;
        limits::check("the definition", graph.steps.len(), "steps", limits::STEPS)
            .map_err(|error| vec![error.to_string()])?;
        for (_, Call { name, timeout, retry, in_flight, .. }) in graph.calls() {
            if *timeout < Duration::from_millis(1) {
                mistakes.push(format!("{name} needs a timeout of at least 1 ms"));
            }
            if retry.attempts == 0 {
                mistakes.push(format!("{name} needs at least 1 attempt"));
            }
            if !(1..=limits::IN_FLIGHT).contains(in_flight) {
                let limit = limits::IN_FLIGHT;
                mistakes.push(format!("{name} has {in_flight} in flight, and needs 1 to {limit}"));
            }
        }
        graph.shape = graph.hash_shape();
        if mistakes.is_empty() { Ok(graph) } else { Err(mistakes) }
    }
}
