name: refunds
instructions: >
  Refund duplicate charges. Two charges for one order are duplicates: refund the later one in full,
  unless it has been refunded. Read every page of the charges and make the refunds in one program.
model: {provider: anthropic, name: claude-sonnet-5-5}
safe_mode: false # so that rule 3 can allow a write
tools:
  - type: code_execution
    tools: [payments] # code may call it, under the same rules
  - type: api_call
    name: payments
    description: >
      The payments API. GET /charges?page=N, from 1, gives {"charges": [{id, order, amount, refunded}], "has_more": BOOL}.
      POST /refunds takes {"charge": ID, "amount": CENTS}.
    base_url: http://127.0.0.1:8781/v1
    headers: {Authorization: "Bearer ${secret:PAY_KEY}"}
    idempotency_header: Idempotency-Key
    rules: # the first that matches decides
      - when: request.method == 'GET'
        then: allow
      - when: request.method != 'POST' || request.path != '/v1/refunds' || size(request.query) > 0 || int(request.data.amount) < 1
        then: deny
        reason: The only write is a refund of at least one cent.
      - when: int(request.data.amount) + run.writes.map(w, int(w.data.amount)).sum() < 5000
        then: allow # while the run's refunds total under $50
      - when: int(request.data.amount) <= 50000
        then: ask
      - when: "true"
        then: deny
        reason: A refund may be at most 50000 cents.
