# yaml-language-server: $schema=../schema/api.json
# Stands before SAP ESP's WebSocket provider, in its REST-like mode.
title: ESP streams
# Existing clients are given only a host and a port.
path: /
# With `local`, a message's Basic credentials are checked against the built-in accounts.
auth: { issuer: [corp, local], audience: esp-streams }
limits: { request_body: 1MB, rate: 1000/s }
backend:
  url: wss://esp.example.com
  login: { basic: { username: gateway, password: "${ESP_PASSWORD}" } }
stream:
  allow:
    - { topics: [/default/trades/*], actions: [subscribe], scopes: [trades.read] }
    - { topics: [/default/trades/orders], actions: [publish], scopes: [trades.write] }
