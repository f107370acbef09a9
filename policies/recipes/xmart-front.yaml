# yaml-language-server: $schema=../schema/api.json
# Stands before WHO xMart: one call starts a batch, and its reply says how the batch ended.
title: xMart loads
description: >-
  Runs an xMart pipeline. Give `martCode` and `originCode` in the query, and any input variables beside them or as
  `inputValuesJson`. To load a CSV or XLSX file, POST it as the field `file` of a form.
path: /xmart
auth: { issuer: corp, audience: xmart-loads }
limits:
  request_body: 1GB
  content_types: [multipart/form-data]
backend:
  url: https://xmart.example.com/xmart4/external
  concurrency: 8
  login:
    oauth2:
      grant: client_credentials
      # Azure AD's v1 endpoint.
      token_url: https://login.example.com/your-tenant/oauth2/token
      client_id: gateway
      client_secret: ${XMART_SECRET}
      client_auth: body
      # This API has another audience than xMart's OData API.
      params: { resource: "api://xmart-external" }
operations:
  start:
    description: Starts a batch, and waits for its result.
    # xMart starts a batch on GET too, so this is never `idempotent`.
    route: [GET /origin/start, POST /origin/start]
    input:
      query:
        required: [martCode, originCode]
        properties:
          martCode: { type: string }
          originCode: { type: string }
          comment: { type: string }
          tableCode: { type: string }
          sourceTableName: { type: string }
          inputValuesJson: { type: string, description: Input variables as a JSON object of strings. }
        additionalProperties: { type: string, description: Input variables of any name. }
      form:
        properties:
          file: { type: string, format: binary, description: A CSV or XLSX file. }
    job:
      wait: 30s
      # A batch may wait for a person to approve it.
      timeout: 24h
      poll:
        # A refusal comes with HTTP 200, and `Success` says only that the batch began.
        accepted: response.body.Success
        id: response.body.BatchID
        status: GET /batch/{id}/status
        every: 1s
        done: response.body.ProcessStepCode == 'COMPLETED'
        succeeded: response.body.ProcessResultCode == 'SUCCESS'
        error: "has(response.body.ErrorMessage) ? response.body.ErrorMessage : response.body.ProcessResultCode"
