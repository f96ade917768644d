openapi: 3.0.3
info: {title: Shop, version: "1"}
servers:
  - url: https://shop.example.com
paths:
  /stores/{storeId}/orders/{id}:
    parameters:
      - {name: storeId, in: path, required: true, schema: {type: string}}
      - {name: id, in: path, required: true, schema: {type: string}}
    get:
      operationId: getOrder
      responses: {200: {description: The order.}}
    delete:
      operationId: deleteOrder
      responses: {204: {description: Deleted.}}
  /refunds:
    post:
      operationId: createRefund
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                amount: {type: integer, maximum: 50000}
      responses: {201: {description: The refund.}}
