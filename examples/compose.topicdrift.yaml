# The config that docker-compose.yml mounts. Add `receivers` and `routes` to try them: see docs/alerts.md.
cluster: compose
topics:
  - match: demo.orders
    window: 5s
    owner: checkout
    fields:
      price_cents: {arithmetic: true}
