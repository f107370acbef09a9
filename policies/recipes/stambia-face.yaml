# yaml-language-server: $schema=../schema/api.json
# Offers a Stambia runtime's REST deliveries over a SOAP service. Each delivery is one operation.
title: Stambia deliveries
path: /rest/StambiaDeliveryService/2
auth: { issuer: corp, audience: stambia }
backend:
  url: https://legacy.example.com/soap
soap:
  wsdl: wsdl/legacy.wsdl
helpers:
  # URL parameters are the further segments of the path, by position.
  url: request.params.rest.split('/')
job:
  wait: 5m
  async: "'x-asynchronous' in request.headers && request.headers['x-asynchronous'] == 'true'"
  pending: { status: "'x-asynchronous' in request.headers ? 200 : 202", body: null }
errors:
  soap_fault: &message
    status: 500
    headers: { Content-Type: "'text/plain; charset=utf-8'" }
    body: response.body.detail
  invalid_request: *message
operations:
  refresh:
    description: A mapping, which has no inputs and no outputs.
    route: ANY /refresh
    request: { body: null }
    response: { body: null }
  quote:
    description: A process with JSON in and out, a URL parameter, headers and a status of its own.
    route: ANY /quote/{rest...}
    request:
      body:
        currency: "helpers.url[0] == '' ? null : helpers.url[0]"
        customer: request.headers['x-customer']
    response:
      status: 201
      headers: { X-Currency: response.body.currency }
      body: { currency: null }
  reverse:
    description: A process that takes a file, or XML, and gives one.
    route: ANY /reverse
    request: { merge: false, body: { content: request.base64 } }
    response: { base64: response.body.content }
