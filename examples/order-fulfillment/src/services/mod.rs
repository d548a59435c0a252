//! The participants of the saga. Each has its own tables, and touches no other's.

pub mod inventory;
pub mod notification;
pub mod orders;
pub mod payment;
pub mod shipping;

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Service {
    Orders,
    Inventory,
    Payment,
    Shipping,
    Notification,
}

impl Service {
    pub const ALL: [Self; 5] =
        [Self::Orders, Self::Inventory, Self::Payment, Self::Shipping, Self::Notification];

    pub fn name(self) -> &'static str {
        match self {
            Self::Orders => "orders",
            Self::Inventory => "inventory",
            Self::Payment => "payment",
            Self::Shipping => "shipping",
            Self::Notification => "notification",
        }
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
