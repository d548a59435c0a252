//! The orders file and the stock file.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use order_saga::OrderFulfillment;
use order_saga::orders::{Line, Order};
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::services::inventory::Stock;

/// Bytes in a stock code. Postgres cannot index text that is much longer.
const LONGEST_SKU: usize = 1024;

/// An order as it is handed in.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(expecting = "an order, as an object with `id`, `card` and `lines`")]
pub struct OrderForm {
    pub id: String,
    pub card: String,
    pub lines: Vec<Line>,
    /// `deny` tells the stand-in reviewer to say no. The saga never sees it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<String>,
}

impl OrderForm {
    pub fn order(&self) -> Order {
        Order { id: self.id.clone(), card: self.card.clone(), lines: self.lines.clone() }
    }
}

/// An order, and the line of its file on which it first appears.
pub struct Numbered {
    pub line: usize,
    pub form: OrderForm,
}

/// Reads the file at `path` with `parse`, and names the file in any error.
pub fn read<T>(path: &Path, parse: fn(&str) -> Result<T>) -> Result<T> {
    text(path).and_then(|text| parse(&text)).with_context(|| path.display().to_string())
}

fn text(path: &Path) -> Result<String> {
    let text = String::from_utf8(std::fs::read(path)?).map_err(|error| {
        let sound = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = sound.split(|&byte| byte == b'\n').count();
        anyhow!("line {line} is not UTF-8; save the file as UTF-8, not as UTF-16 or a code page")
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// An order that breaks the shop's rules is no bad line: its saga turns it down.
pub fn orders(text: &str) -> Result<Vec<Numbered>> {
    let (mut orders, mut places) = (Vec::<Numbered>::new(), HashMap::new());
    for (line, json) in (1..).zip(text.lines()).filter(|(_, json)| !json.trim().is_empty()) {
        let form: OrderForm =
            serde_json::from_str(json).map_err(|error| at(line, &error, "each line"))?;
        amends::check_start::<OrderFulfillment>(&form.id, &form.order()).map_err(|error| {
            anyhow!("line {line}: the order cannot start a saga, whose key is its id: {error}")
        })?;
        let place = *places.entry(form.id.clone()).or_insert(orders.len());
        match orders.get(place) {
            Some(first) => ensure!(
                first.form == form,
                "line {line}: order {:?} is also on line {}, with other content",
                form.id,
                first.line
            ),
            None => orders.push(Numbered { line, form }),
        }
    }
    Ok(orders)
}

pub fn stock(text: &str) -> Result<Stock> {
    let mut json = serde_json::Deserializer::from_str(text);
    let stock = json.deserialize_map(StockVisitor).and_then(|stock| json.end().map(|()| stock));
    stock.map_err(|error| at(error.line(), &error, "the file"))
}

/// serde_json counts lines from the start of what it was given, which need not be the file's.
fn at(line: usize, error: &serde_json::Error, unit: &str) -> anyhow::Error {
    let (message, column) = (error.to_string(), error.column());
    let cause = message.trim_end_matches(&format!(" at line {} column {column}", error.line()));
    let advice =
        if error.is_data() { String::new() } else { format!("; {unit} must be one JSON object") };
    anyhow!("line {line}, column {column}: {cause}{advice}")
}

/// A plain map would keep the last of two entries for one stock code, in silence.
struct StockVisitor;

impl<'de> Visitor<'de> for StockVisitor {
    type Value = Stock;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object that gives the units of each stock code")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Stock, A::Error> {
        let mut stock = Stock::new();
        while let Some((sku, units)) = entries.next_entry::<String, i64>()? {
            let mistake = if sku.len() > LONGEST_SKU {
                format!("a stock code has {} bytes, and the limit is {LONGEST_SKU}", sku.len())
            } else if sku.contains('\0') {
                format!("the stock code {sku:?} holds a NUL character")
            } else if units < 0 {
                format!("the stock of {sku:?} is negative")
            } else if stock.insert(sku.clone(), units).is_some() {
                format!("the stock code {sku:?} is listed twice")
            } else {
                continue;
            };
            return Err(A::Error::custom(mistake));
        }
        Ok(stock)
    }
}
