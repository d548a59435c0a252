use amends_core::*;

macro_rules! command {
    ($name:ident, $rejection:ty, $effect:ty) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name;

        impl Command for $name {
            const NAME: &str = stringify!($name);
            const PARTICIPANT: &str = "shop";
            type Reply = ();
            type Rejection = $rejection;
            type Effect = $effect;
        }
    };
}

command!(Reserve, String, Undoable);
command!(Capture, String, Permanent);
command!(Ship, Never, Permanent);
command!(Quote, u32, ReadOnly);

pub struct Order;

impl Saga for Order {
    const NAME: &str = "order";
    const VERSION: u32 = 1;
    type Input = ();
    type Output = ();
    type Rejection = String;

    fn define(saga: Steps<Self>) -> Definition<Self> {
        saga.finish(|_| ())
    }
}

fn main() {}
