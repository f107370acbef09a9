# yaml-language-server: $schema=../schema/api.json
# Stands before a Stambia runtime: each delivery becomes a job, and can be called as soon as it is published.
title: Stambia runtime
path: /stambia
auth: { issuer: corp, audience: stambia }
backend:
  url: https://stambia.example.com/rest/StambiaDeliveryService/2
  concurrency: 16
operations:
  run:
    description: Runs a delivery. Further segments of the path are its URL parameters.
    # A GET runs the process too, so this is never `idempotent`.
    route: ANY /{delivery}/{parameters...}
    request:
      # The runtime would answer at once, and the output would be lost. The gateway answers at once in its place.
      headers: { X-asynchronous: null }
    job:
      wait: 30s
      async: "'x-asynchronous' in request.headers && request.headers['x-asynchronous'] == 'true'"
