include!("../contracts.rs");

fn define(mut saga: Steps<Order>) {
    saga.step(|_| Ship);
}
