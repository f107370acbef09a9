# yaml-language-server: $schema=schema/api.json
# A plain HTTP service, passed through under /stock.
title: Stock
description: A plain HTTP service. The gateway checks the token, the limits and the schemas, and streams the rest.
auth: { issuer: local, audience: shop, scopes: [stock.read] }
limits: { timeout: 5s, rate: 50/s }
backend:
  url: http://127.0.0.1:8081/warehouse
# SOAP clients get a generated WSDL, at /stock/soap?wsdl.
publish: { soap: {} }
operations:
  listStock:
    description: Lists how many of each product are in stock.
    route: GET /
    to: GET /items
    output: { body: { type: array, items: { $ref: schemas/item.yaml } } }
    idempotent: true
  getStock:
    description: Says how many of one product, such as TEA-001, are in stock.
    route: GET /{sku}
    to: GET /items/{sku}
    input:
      params:
        properties:
          sku: { type: string, pattern: "^[A-Z]{3}-[0-9]{3}$", examples: [TEA-001] }
    output: { body: schemas/item.yaml }
    idempotent: true
