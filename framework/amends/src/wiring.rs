//! Checks that the parts of a [`Builder`] fit together, before anything is connected.

use std::collections::BTreeSet;

use amends_core::graph::Graph;
use amends_runtime::SetupError;
use amends_runtime::participant::Service;
use amends_runtime::port::Namespace;

use crate::adapters::is_kafka;
use crate::builder::StoreChoice;
use crate::{Broker, Builder};

/// Takes the compiled sagas out of `builder`, or lists every mistake in it.
pub(crate) fn check(builder: &mut Builder) -> Result<Vec<Graph>, SetupError> {
    let (mut graphs, mut mistakes) = (Vec::<Graph>::new(), Vec::new());
    for saga in builder.sagas.drain(..) {
        match saga {
            Ok(graph) if graphs.iter().any(|other| other.id() == graph.id()) => {
                mistakes.push(format!("saga {} is registered twice", graph.id()));
            }
            Ok(graph) => graphs.push(graph),
            Err(error) => mistakes.push(error.to_string()),
        }
    }
    let all_compiled = mistakes.is_empty();
    mistakes.extend(Namespace::new(&builder.namespace).err().map(|error| error.to_string()));
    mistakes.extend(Service::mistakes(&builder.services));

    let served = builder.services.iter().flat_map(|service| &service.served);
    let served: BTreeSet<_> = served.map(|it| (it.participant, it.command)).collect();
    let in_process =
        |name: &str| *builder.routes.get(name).unwrap_or(&builder.broker) == Broker::InProcess;
    let mut named: BTreeSet<&str> = served.iter().map(|(participant, _)| *participant).collect();
    for (graph, call) in graphs.iter().flat_map(|g| g.calls().map(move |(_, call)| (g, call))) {
        let (participant, command) = (&*call.participant, &*call.name);
        named.insert(participant);
        if in_process(participant) && !served.contains(&(participant, command)) {
            mistakes.push(format!(
                "saga {} sends {command} to {participant}, which nothing in this process serves; \
                 add a participant that serves it, or name a broker",
                graph.id()
            ));
        }
    }
    for name in builder.routes.keys().filter(|name| all_compiled && !named.contains(name.as_str()))
    {
        mistakes.push(format!("there is a route to {name:?}, which no saga or handler here names"));
    }

    let has_broker =
        builder.routes.values().chain([&builder.broker]).any(|b| *b != Broker::InProcess);
    if has_broker && !graphs.is_empty() && builder.store.is_none() {
        mistakes.push("replicas that share a broker must share a store; name one".into());
    }
    let only_kafka = matches!(&builder.broker, Broker::Url(url) if is_kafka(url))
        && builder.routes.values().all(|broker| *broker == builder.broker);
    if matches!(&builder.store, Some(StoreChoice::Url(url)) if is_kafka(url)) && !only_kafka {
        mistakes.push(
            "the Kafka store commits state and commands in one Kafka transaction, so the same \
             Kafka must be the broker of every participant"
                .into(),
        );
    }
    if mistakes.is_empty() { Ok(graphs) } else { Err(SetupError::Wiring(mistakes)) }
}
