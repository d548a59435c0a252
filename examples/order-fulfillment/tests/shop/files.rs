//! Input files that are untidy, and ones that are wrong.

use serde_json::json;

use crate::books::{Books, order};
use crate::shop::Shop;

fn cups(id: &str, quantity: i64) -> String {
    order(id, "ok", &[("cup", quantity, 100)]).to_string()
}

/// What a run on these files is refused with. It must not have begun.
async fn refusal(orders: &[u8], stock: &[u8]) -> String {
    let shop = Shop::sqlite();
    shop.write("orders.jsonl", orders);
    shop.write("stock.json", stock);
    let output = shop.run().fails().await;
    assert!(shop.table("orders", "orders").rows().await.is_err(), "{output}");
    output
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[tokio::test]
async fn a_bom_crlf_blank_lines_repeats_and_no_final_newline_change_nothing() {
    let (shop, a, b) = (Shop::sqlite(), cups("a", 1), cups("b", 2));
    shop.write("orders.jsonl", format!("\u{feff}{a}\r\n\r\n \t\r\n{a}\r\n{b}"));
    shop.write("stock.json", "\u{feff}\r\n{\r\n\r\n\"cup\": 5\r\n}");
    shop.run().succeeds().await;
    let orders = [a, b].map(|line| line.parse().unwrap()).into();
    Books { orders, stock: [("cup".into(), 5)].into() }.assert_balanced(&shop.report());
}

#[tokio::test]
async fn a_bad_order_is_named_by_its_line_before_anything_starts() {
    let cases = [
        ("{\"id\":".to_owned(), "each line must be one JSON object"),
        (json!({"id": 7, "card": "ok", "lines": []}).to_string(), "expected a string"),
        (json!({"id": "b", "lines": []}).to_string(), "missing field `card`"),
        (cups("b", 1).replace(":1,", ":1.5,"), "expected i64"),
        (cups("", 1), "the key is empty"),
        (cups("b\0", 1), "NUL"),
        (cups(&"b".repeat(1025), 1), "1025 bytes, and the limit is 1024"),
        (order("b", &"x".repeat(1 << 20), &[]).to_string(), "the limit is 1048576"),
        (cups("a", 2), "also on line 1"),
    ];
    for (line, cause) in cases {
        let output = refusal(format!("{}\n\n{line}\n", cups("a", 1)).as_bytes(), b"{}").await;
        assert!(output.contains("orders.jsonl: line 3") && output.contains(cause), "{output}");
    }
}

#[tokio::test]
async fn a_bad_stock_file_is_refused_with_the_cause() {
    let cases = [
        (r#"{"cup": 1, "cup": 2}"#, "\"cup\" is listed twice"),
        (r#"{"cup": -1}"#, "\"cup\" is negative"),
        (r#"{"cup": "1"}"#, "expected i64"),
        (r#"{"c\u0000": 1}"#, "NUL"),
        ("[]", "the units of each stock code"),
        ("{} {}", "the file must be one JSON object"),
    ];
    for (stock, cause) in cases {
        let output = refusal(b"", stock.as_bytes()).await;
        assert!(output.contains("stock.json: line 1") && output.contains(cause), "{output}");
    }
}

#[tokio::test]
async fn utf16_is_refused_by_name() {
    assert!(refusal(&utf16(&cups("a", 1)), b"{}").await.contains("UTF-16"));
    assert!(refusal(b"", &utf16("{}")).await.contains("UTF-16"));
}

#[tokio::test]
async fn an_order_that_an_earlier_run_placed_otherwise_is_refused_before_any_is_placed() {
    let shop = Shop::sqlite();
    shop.write("stock.json", "{}");
    shop.write("orders.jsonl", cups("a", 1));
    shop.run().succeeds().await;
    shop.write("orders.jsonl", [cups("b", 1), cups("a", 2)].join("\n"));
    assert!(shop.run().fails().await.contains("line 2: order \"a\" was already placed"));
    assert_eq!(shop.table("orders", "orders").rows().await.unwrap(), 1);
}
