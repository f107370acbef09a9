# yaml-language-server: $schema=schema/api.json
# A plain HTTP service, passed through under /stock.
title: Stock
description: A plain HTTP service. The gateway checks the token and the limits, and streams the rest.
auth: { issuer: local, audience: shop, scopes: [stock.read] }
limits: { timeout: 5s, rate: 50/s }
backend:
  url: http://127.0.0.1:8081/warehouse
operations:
  listStock:
    description: Lists how many of each product are in stock.
    route: GET /
    to: GET /items
    idempotent: true
  getStock:
    description: Says how many of one product, such as TEA-001, are in stock.
    route: GET /{sku}
    to: GET /items/{sku}
    idempotent: true
