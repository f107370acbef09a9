auth: none
backend: { url: "${BACKEND}" }
operations:
  run:
    route: POST /run/{kind}
    to: POST /start
    job:
      poll:
        id: response.body.id
        status: GET /status/{kind}/{id}
        every: 50ms
        done: response.body.done
