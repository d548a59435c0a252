//! Who runs the machine: one orchestrator, or each party of a choreography.

use amends_core::choreography::Part;
use amends_core::event::Interest;
use amends_core::graph::Graph;

/// One party's view of the graph, and the events that it binds.
pub(crate) struct Party {
    pub(crate) graph: Graph,
    interest: Interest,
}

impl Party {
    pub(crate) fn orchestrator(graph: &Graph) -> Vec<Self> {
        vec![Self::of(graph.clone())]
    }

    /// The starter, and then each service.
    pub(crate) fn choreography(graph: &Graph) -> Vec<Self> {
        let parts =
            [Part::Starter].into_iter().chain(graph.participants().into_iter().map(Part::Service));
        parts.map(|part| Self::of(graph.view(part).unwrap_or_else(|why| panic!("{why}")))).collect()
    }

    fn of(graph: Graph) -> Self {
        Self { interest: graph.interest().unwrap_or_default(), graph }
    }

    pub(crate) fn binds(&self, event_type: &str) -> bool {
        self.interest.wants(event_type)
    }

    pub(crate) fn name(&self) -> &str {
        self.graph.part().map_or("the orchestrator", Part::name)
    }
}
