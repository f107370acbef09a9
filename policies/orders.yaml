# yaml-language-server: $schema=schema/api.json
# A SOAP service as REST, under /orders.
title: Orders
description: A SOAP service as REST. Types, examples and documentation all come from its WSDL.
auth: { issuer: local, audience: shop, scopes: [orders.read] }
limits: { request_body: 100KB, timeout: 10s, rate: 50/s }
backend:
  url: http://127.0.0.1:8081/OrderService
soap:
  wsdl: wsdl/orders.wsdl
# Its old clients can go on using SOAP, at /orders/soap?wsdl.
publish: { soap: {} }
operations:
  getOrder:
    route: GET /{id}
    idempotent: true
    faults: { OrderNotFound: 404 }
  listOrders:
    route: GET /
    idempotent: true
  placeOrder:
    route: POST /
    auth: { scopes: [orders.write] }
  cancelOrder:
    route: POST /{id}/cancel
    auth: { scopes: [orders.write] }
    faults: { OrderNotFound: 404, OrderClosed: 409 }
  closeBooks:
    auth: { scopes: [orders.write] }
    # It takes longer than this, so callers get 202 and fetch the reply from /jobs.
    job: { wait: 1s }
