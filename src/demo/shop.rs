//! A made-up shop's orders, and the ways in which they can drift. The broker tests use it too.

use fastrand::Rng;
use serde_json::{Value, json};

/// How the shop's producers behave at present.
#[derive(Debug, Clone, Copy)]
pub struct Shop {
    pub sends_referrer: bool,
    pub sends_fulfillment_channel: bool,
    /// The share of orders, all from one app, whose price is text.
    pub quoted_prices: f64,
    pub discounts: f64,
    pub partial_refunds: f64,
    /// Among carts that are not empty.
    pub mean_items: f64,
    pub empty_carts: f64,
    pub max_weight_grams: u32,
}

const FAULTY_CLIENT: &str = "ios";
const CLIENTS: [&str; 5] = ["web", "web", "web", "android", FAULTY_CLIENT];
const MAX_ITEMS: usize = 7;

impl Shop {
    pub const STEADY: Self = Self {
        sends_referrer: true,
        sends_fulfillment_channel: false,
        quoted_prices: 0.0,
        discounts: 0.23,
        partial_refunds: 0.0,
        mean_items: 2.7,
        empty_carts: 0.0,
        max_weight_grams: 5_000,
    };

    pub fn order(&self, number: u64, random: &mut Rng) -> Value {
        let client = pick(&CLIENTS, random);
        let price = 100 * random.u32(5..120);
        let is_quoted = client == FAULTY_CLIENT && random.f64() < self.quoted_prices * CLIENTS.len() as f64;
        let is_partial = random.f64() < self.partial_refunds;
        let status = pick(&["paid", "paid", "paid", "shipped", "shipped", "refunded"], random);
        let mut order = json!({
            "order": {"id": format!("ord-{:08x}", (number as u32).wrapping_mul(0x9e37_79b1))},
            "client": client,
            "status": if is_partial { "partially_refunded" } else { status },
            "price_cents": if is_quoted { json!(price.to_string()) } else { json!(price) },
            "weight_grams": random.u32(100..=self.max_weight_grams),
            "line_items": self.line_items(random),
        });
        if self.sends_referrer {
            order["order"]["referrer"] = pick(&["search", "direct", "newsletter", "social"], random).into();
        }
        if self.sends_fulfillment_channel {
            order["order"]["fulfillment_channel"] = pick(&["warehouse", "store_pickup"], random).into();
        }
        if random.f64() < self.discounts {
            order["discount_code"] = pick(&["WELCOME", "SPRING", "LOYAL"], random).into();
        }
        order
    }

    fn line_items(&self, random: &mut Rng) -> Vec<Value> {
        let chance_of_another = (self.mean_items - 1.0) / (MAX_ITEMS - 1) as f64;
        let count = 1 + (1..MAX_ITEMS).filter(|_| random.f64() < chance_of_another).count();
        let count = if random.f64() < self.empty_carts { 0 } else { count };
        (0..count)
            .map(|_| json!({"sku": format!("SKU-{}", random.u32(1000..5000)), "quantity": random.u32(1..4)}))
            .collect()
    }
}

fn pick(choices: &[&'static str], random: &mut Rng) -> &'static str {
    choices[random.usize(..choices.len())]
}
