//! What happens to the shop, scene by scene. What topicdrift makes of it is not scripted.

use super::shop::Shop;

pub const CONFIG: &str = "\
cluster: demo
topics:
  - match: orders
    owner: checkout
    fields:
      price_cents: {arithmetic: true}
";

pub struct Scene {
    pub title: &'static str,
    pub text: &'static str,
    pub windows: i64,
    /// It lasts into the scenes that follow.
    pub change: fn(&mut Shop),
}

pub const SCENES: [Scene; 7] = [
    Scene {
        title: "Business as usual",
        text: "Steady orders, from which topicdrift learns what normal looks like.",
        windows: 30,
        change: |_| {},
    },
    Scene {
        title: "A field disappears",
        text: "A tidy-up in the checkout service drops order.referrer.",
        windows: 4,
        change: |shop| shop.sends_referrer = false,
    },
    Scene {
        title: "A field appears",
        text: "Store pickup launches, and nobody tells the data team.",
        windows: 4,
        change: |shop| shop.sends_fulfillment_channel = true,
    },
    Scene {
        title: "A type changes",
        text: "An iOS release sends some prices as \"2500\" instead of 2500. Reports add these up, so it is worth a page.",
        windows: 4,
        change: |shop| shop.quoted_prices = 0.04,
    },
    Scene {
        title: "The fix ships",
        text: "The iOS release is rolled back.",
        windows: 6,
        change: |shop| shop.quoted_prices = 0.0,
    },
    Scene {
        title: "Presence shifts",
        text: "A discount code leaks to a coupon site. Every message is still valid under any schema.",
        windows: 5,
        change: |shop| shop.discounts = 0.71,
    },
    Scene {
        title: "Values shift",
        text: "Support starts to give partial refunds, a status that no report knows.",
        windows: 4,
        change: |shop| shop.partial_refunds = 0.06,
    },
];
