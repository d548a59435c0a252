include!("../contracts.rs");

fn define(saga: Steps<Order>) {
    let (mut saga, _) = saga.pivot(|_| Capture);
    saga.ensure(|_| Reserve);
}
