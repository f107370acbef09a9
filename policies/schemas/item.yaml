type: object
required: [sku, in_stock]
properties:
  sku: { type: string }
  in_stock: { type: integer, minimum: 0 }
