# yaml-language-server: $schema=../schema/api.json
# Offers the same deliveries as Stambia's one WSDL does, at /wsi/DeliverableService?WSDL.
title: Stambia deliveries by SOAP
path: /wsi
auth: { issuer: corp, audience: stambia }
backend:
  url: https://legacy.example.com/soap
soap:
  wsdl: wsdl/legacy.wsdl
publish:
  soap:
    path: /wsi/DeliverableService
    # Give the namespace of your runtime's own WSDL, which its clients were generated from.
    namespace: urn:example:deliveries
    input: "{op}Input"
    output: "{op}Output"
request:
  body: { pAsynchronous: null, pLogLevel: null, pSessionId: null }
response:
  body: { pSessionId: job.id }
job:
  wait: 5m
  async: has(request.body.pAsynchronous) && request.body.pAsynchronous
  pending: { merge: false, body: { pSessionId: job.id } }
operations:
  refresh:
    input:
      body:
        properties: &session
          pAsynchronous: { type: boolean, xml: { attribute: true } }
          pLogLevel: { type: integer, xml: { attribute: true } }
          pSessionId: &id { type: string, xml: { attribute: true } }
    output:
      body:
        properties: { pSessionId: *id }
  quote:
    input:
      body:
        properties:
          <<: *session
          product: { type: string }
          quantity: { type: integer, format: int32 }
    response:
      body: { currency: null }
    output:
      body:
        properties: { pSessionId: *id, total: { type: number } }
