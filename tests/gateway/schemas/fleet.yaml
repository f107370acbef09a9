openapi: 3.0.3
info: { title: Fleet, version: 1.0, description: Vans and their parts. }
servers: [{ url: "http://{host}/v1", variables: { host: { default: backend.test } } }]
paths:
  /vans/:
    get:
      operationId: listVans
      summary: Lists vans
      parameters:
        - { name: ids, in: query, explode: false, schema: { type: array, items: { type: integer } } }
        - { name: where, in: query, style: deepObject, schema: { type: object, properties: { seats: { type: integer } } } }
        - { name: paging, in: query, schema: { type: object, properties: { limit: { type: integer, maximum: 50 } } } }
        - { name: X-Depot, in: header, required: true, schema: { type: string, format: depot-code } }
        - { name: Authorization, in: header, required: true, schema: { type: string } }
      responses:
        200: { description: The vans., content: { application/json: { schema: { type: array, items: { $ref: "#/components/schemas/Van" } } } } }
        400: { $ref: "#/components/responses/Refused" }
    post:
      operationId: addVan
      requestBody:
        required: true
        content:
          application/xml: { schema: { $ref: "#/components/schemas/Van" } }
          application/json: { schema: { $ref: "#/components/schemas/Van" } }
      responses: { 201: { description: Added. } }
  /vans/{id}.json:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    delete:
      responses: { 204: { description: Gone. } }
  /vans/{id}:repaint:
    post:
      operationId: repaint
      requestBody:
        content: { application/json: { schema: { type: string, pattern: "^(?!pink)" } } }
      responses: { 204: { description: Done. } }
components:
  parameters:
    Id: { name: id, in: path, required: true, schema: { type: integer, format: int32 } }
  responses:
    Refused: { description: Refused., content: { application/json: { schema: { type: string } } } }
  schemas:
    Van:
      type: object
      required: [id, plate]
      properties:
        id: { type: integer, readOnly: true }
        plate: { type: string }
        towing: { nullable: true, allOf: [{ $ref: "#/components/schemas/Van" }] }
