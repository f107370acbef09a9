# yaml-language-server: $schema=../schema/api.json
# Offers WHO xMart's external API over a SOAP service, so that its callers keep their URLs.
title: xMart external API
path: /xmart4/external
auth: { issuer: corp, audience: xmart-external }
backend:
  url: https://legacy.example.com/soap
soap:
  wsdl: wsdl/legacy.wsdl
vars:
  # The query parameters that are not input variables.
  fixed: [martCode, originCode, comment, inputValuesJson, tableCode, sourceTableName]
  results: [INVALID, REJECTED, CANCELED, TIMEOUT_CANCELED, SYSTEM_ERROR]
helpers:
  inJson: "has(request.query.inputValuesJson) ? parseJson(request.query.inputValuesJson) : {}"
  step: "job.finished != null ? 'COMPLETED' : job.status == 'queued' ? 'STAGE_QUEUING' : 'STAGING'"
  result: >-
    job.finished == null ? null
    : job.status == 'succeeded' ? 'SUCCESS'
    : job.status == 'cancelled' ? 'CANCELED'
    : job.error.detail in vars.results ? job.error.detail : 'SYSTEM_ERROR'
operations:
  start:
    description: Starts a batch. `Success` says only that it began.
    operation: runLoad
    route: [GET /origin/start, POST /origin/start]
    limits: { request_body: 50MB }
    input:
      query:
        required: [martCode, originCode]
        properties:
          martCode: { type: string, enum: [DEMO] }
          originCode: { type: string, minLength: 1 }
          comment: { type: string }
          tableCode: { type: string }
          sourceTableName: { type: string }
          inputValuesJson: { type: string, description: Input variables as a JSON object of strings. }
        additionalProperties: { type: string, description: Input variables of any name. }
      form:
        properties:
          file: { type: string, format: binary, description: A CSV or XLSX file. }
    request:
      merge: false
      body:
        mart: request.query.martCode
        origin: request.query.originCode
        table: request.query.tableCode
        variable: >-
          request.query.filter(name, !(name in vars.fixed)).sort().map(name, {'name': name, 'value': request.query[name]})
          + helpers.inJson.map(name, name).sort().map(name, {'name': name, 'value': helpers.inJson[name]})
        file: request.files.file.base64
    response:
      failed: "response.body.result == 'SUCCESS' ? null : response.body.result"
    job:
      wait: 0s
      timeout: 24h
      pending:
        status: 200
        merge: false
        body: { BatchID: job.number, Success: true, ErrorMessage: "''" }
    errors:
      # xMart refuses with HTTP 200.
      invalid_request:
        status: 200
        merge: false
        body: { BatchID: 0, Success: false, ErrorMessage: response.body.detail }
  status:
    description: Says how a batch is doing. The result is null until the step is COMPLETED.
    route: GET /batch/{batchId}/status
    job_action: { do: status, number: request.params.batchId }
    response:
      merge: false
      body:
        BatchID: job.number
        ProcessStepCode: helpers.step
        ProcessResultCode: helpers.result
        MartCode: job.request.query.martCode
        OriginCode: job.request.query.originCode
        PipelineCode: job.request.query.originCode
        OriginTitle: job.request.query.originCode
        ProcessStepTitle: helpers.step
        ProcessResultTitle: helpers.result
