# yaml-language-server: $schema=../schema/api.json
# The patterns of an InfoLink HTTPSource: variables, helpers, a session, and generic operations on any table.
title: Tables
path: /tables
auth: { issuer: corp, audience: tables }
vars: { pageSize: 100 }
helpers:
  table: request.params.space + '.' + request.params.table
  hasExpired: response.status == 404 && response.text.contains('Session expired')
backend:
  url: https://tables.example.com/v1
  login:
    session:
      open: { to: POST /session, body: { user: gateway, password: "${TABLES_PASSWORD}" } }
      token: response.body.sessionId
      expires_in: response.body.ttl
      send: { query: session }
      refresh: PUT /session
      close: DELETE /session
      expired: helpers.hasExpired
# This backend reports errors in a reply with HTTP 200.
response:
  failed: response.body.error
objects:
  rows:
    path: /{space}/{table}
    getSchema:
      to: GET /describe/{helpers.table}
      response: { select: /columns }
    load:
      to: GET /select/{helpers.table}
      request: { query: { skip: page, top: vars.pageSize } }
      paginate: { by: offset, items: /rows, total: response.body.count, max_pages: 1000 }
    insert:
      to: POST /insert/{helpers.table}
      request: { merge: false, body: { row: request.body } }
      response: { status: 201, select: /row }
    update:
      to: POST /update/{helpers.table}
      request: { merge: false, body: { key: request.params.id, row: request.body } }
      response: { select: /row }
    delete:
      to: POST /delete/{helpers.table}
      request: { merge: false, body: { key: request.params.id } }
      response: { status: 204 }
