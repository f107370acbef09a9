auth: { issuer: corp, audience: api }
backend: { url: "${BACKEND}/soap", concurrency: 1 }
soap: { wsdl: "${WSDL}" }
operations:
  run:
    job:
      poll:
        id: response.body.id
        status: { operation: check, body: "{'id': id}" }
        every: 50ms
        done: response.body.done
