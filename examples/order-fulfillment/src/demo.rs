//! The orders that run when none are given, and their timelines.

use std::io::{self, Write};

use anyhow::Result;

use crate::desk::Desk;
use crate::input::Numbered;

pub const ORDERS: &str = include_str!("../demo/orders.jsonl");
pub const STOCK: &str = include_str!("../demo/stock.json");

pub async fn show_timelines(desk: &Desk, orders: &[Numbered]) -> Result<()> {
    for Numbered { form, .. } in orders {
        let history = desk.history(form).await?;
        let mut out = io::stdout().lock();
        writeln!(out, "{}", form.id)?;
        for entry in &history {
            writeln!(out, "{:>6} ms  {entry}", entry.at.since(history[0].at).as_millis())?;
        }
        writeln!(out)?;
    }
    Ok(())
}
