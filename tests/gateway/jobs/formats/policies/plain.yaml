auth: { issuer: corp, audience: api }
backend: { url: "${BACKEND}", concurrency: 1 }
operations:
  run: { job: {} }
  told:
    job: { notify: { url: "${BACKEND}/events", secret: whsec_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA } }
