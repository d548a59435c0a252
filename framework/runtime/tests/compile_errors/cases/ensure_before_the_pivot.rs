include!("../contracts.rs");

fn define(mut saga: Steps<Order>) {
    saga.ensure(|_| Ship);
}
