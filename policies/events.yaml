# yaml-language-server: $schema=schema/api.json
# An event stream processor's topics, under /events.
title: Trades
description: Prices and orders as they change. The gateway checks every message, and logs in to the provider.
auth: { issuer: local, audience: shop }
limits: { timeout: 5s, rate: 50/s }
backend:
  url: ws://127.0.0.1:8081
  login: { basic: { username: gateway, password: "the stand-in's password" } }
stream:
  allow:
    - { topics: [/default/trades/*], actions: [subscribe], scopes: [trades.read] }
    - { topics: [/default/trades/orders], actions: [publish], scopes: [trades.write] }
