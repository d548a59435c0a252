//! Makes up orders, and checks a report against them. It shares no code with the shop.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

pub struct Books {
    pub orders: Vec<Value>,
    pub stock: BTreeMap<String, i64>,
}

pub fn order(id: &str, card: &str, lines: &[(&str, i64, i64)]) -> Value {
    let line =
        |&(sku, quantity, cents)| json!({"sku": sku, "quantity": quantity, "unit_cents": cents});
    json!({"id": id, "card": card, "lines": lines.iter().map(line).collect::<Vec<_>>()})
}

impl Books {
    /// Orders that end in every way, some of them with awkward text and numbers.
    pub fn generate(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let skus: Vec<_> = (0..20).map(|number| format!("item-{number}")).collect();
        let mut stock: BTreeMap<_, _> = skus.iter().map(|sku| (sku.clone(), 10_000)).collect();
        stock.extend([
            ("item-0".into(), 20),
            ("it's {odd} $1".into(), 5),
            ("sand".into(), i64::MAX),
        ]);

        let mut orders = vec![
            order("no lines", "ok", &[]),
            order("a return", "ok", &[("item-1", -1, 100)]),
            order("a discount", "ok", &[("item-1", 1, -100)]),
            order("overflow", "ok", &[("item-1", 2, i64::MAX)]),
            order("all the sand", "ok", &[("sand", i64::MAX, 1)]),
            order("nul in a code", "ok", &[("item-1", 1, 100), ("item\0", 1, 100)]),
            order("nul in a card", "o\0k", &[("item-1", 1, 0)]),
            order("\"naïve\"; '/%\n", "'", &[("it's {odd} $1", 2, 100), ("it's {odd} $1", 3, 100)]),
            order("long", "ok", &[("item-2", 1, 10); 80]),
        ];
        for number in 0..70 {
            let (count, dearest) = (rng.usize(1..6), if number % 4 == 0 { 90_000 } else { 900 });
            let line = |_| (&*skus[rng.usize(..skus.len())], rng.i64(1..6), rng.i64(0..dearest));
            let lines: Vec<_> = (0..count).map(line).collect();
            let card = if number % 10 == 1 { "declined" } else { "ok" };
            orders.push(order(&format!("order-{number}"), card, &lines));
            if number % 3 == 0 {
                orders.last_mut().unwrap()["review"] = "deny".into();
            }
        }
        Self { orders, stock }
    }

    pub fn assert_balanced(&self, report: &Value) {
        let rows = report["orders"].as_array().unwrap();
        assert_eq!(rows.len(), self.orders.len());
        let demand = units(self.orders.iter().filter(|order| total(order).is_some()));
        let mut completed = Vec::new();
        for order in &self.orders {
            let row = rows.iter().find(|row| row["id"] == order["id"]).expect("a row for each");
            let effects = ["charged_cents", "held_cents", "shipments"].map(|it| row[it].as_i64());
            if row["outcome"] == "completed" {
                assert_eq!(self.grounds(order, &units([order])), BTreeSet::new(), "{row}");
                assert_eq!(effects, [total(order), Some(0), Some(1)], "{row}");
                completed.push(order);
            } else {
                assert_eq!(row["outcome"], "compensated", "{row}");
                let reason = row["reason"].as_str().unwrap();
                assert!(self.grounds(order, &demand).contains(reason), "{row}");
                assert_eq!(effects, [Some(0); 3], "{row}");
            }
        }
        let mut left = self.stock.clone();
        for (sku, sold) in units(completed) {
            *left.get_mut(sku).unwrap() -= i64::try_from(sold).unwrap();
        }
        assert!(left.values().all(|&units| units >= 0), "{left:?}");
        assert_eq!(report["stock"], json!(left));
    }

    /// The reasons for which `order` may be refused, if `demand` is wanted in all.
    fn grounds(&self, order: &Value, demand: &BTreeMap<&str, i128>) -> BTreeSet<&'static str> {
        let Some(total) = total(order) else { return ["invalid"].into() };
        let scarce = |sku: &str| demand[sku] > self.stock.get(sku).copied().unwrap_or(0).into();
        let grounds = [
            ("declined", order["card"] == "declined"),
            ("review-denied", total > 100_000 && order["review"] == "deny"),
            ("out-of-stock", lines(order).any(|(sku, ..)| scarce(sku))),
        ];
        grounds.into_iter().filter_map(|(reason, holds)| holds.then_some(reason)).collect()
    }
}

fn lines(order: &Value) -> impl Iterator<Item = (&str, i128, i128)> {
    order["lines"].as_array().unwrap().iter().map(|line| {
        let number = |field: &str| i128::from(line[field].as_i64().unwrap());
        (line["sku"].as_str().unwrap(), number("quantity"), number("unit_cents"))
    })
}

/// What a valid order costs.
fn total(order: &Value) -> Option<i64> {
    let sound = lines(order).all(|(_, quantity, cents)| quantity > 0 && cents >= 0);
    let total: i128 = lines(order).map(|(_, quantity, cents)| quantity * cents).sum();
    total.try_into().ok().filter(|_| sound && lines(order).count() > 0)
}

fn units<'a>(orders: impl IntoIterator<Item = &'a Value>) -> BTreeMap<&'a str, i128> {
    let mut units = BTreeMap::new();
    for (sku, quantity, _) in orders.into_iter().flat_map(lines) {
        *units.entry(sku).or_default() += quantity;
    }
    units
}
