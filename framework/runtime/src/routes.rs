use std::collections::HashMap;
use std::sync::Arc;

use crate::port::Transport;

/// Which transport reaches each participant.
pub struct Routes {
    default: Arc<dyn Transport>,
    by_participant: HashMap<String, Arc<dyn Transport>>,
    /// Each transport once, the one that carries ticks first.
    all: Vec<Arc<dyn Transport>>,
}

impl Routes {
    /// Routes over `transports`, of which the first is the orchestrator's [home](Self::home).
    pub fn new(
        transports: Vec<Arc<dyn Transport>>,
        default: Arc<dyn Transport>,
        by_participant: HashMap<String, Arc<dyn Transport>>,
    ) -> Self {
        Self { default, by_participant, all: transports }
    }

    /// The transport for a participant's commands, and for its responses.
    pub fn to(&self, participant: &str) -> &Arc<dyn Transport> {
        self.by_participant.get(participant).unwrap_or(&self.default)
    }

    /// The transport for ticks, and for starts and signals from an outbox. It is a broker if there
    /// is one, because a tick has to queue behind the responses that wait there.
    pub fn home(&self) -> &Arc<dyn Transport> {
        self.all.first().unwrap_or(&self.default)
    }

    /// Every transport.
    pub fn all(&self) -> &[Arc<dyn Transport>] {
        &self.all
    }
}
