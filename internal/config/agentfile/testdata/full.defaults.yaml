name: refunds
instructions: |
  Refund duplicate charges.
  Sign in to the portal with ${secret:PORTAL_PASSWORD}.
model:
  provider: openai
  name: some-model
  base_url: https://llm.example.com/v1
  api_key: ${secret:LLM_KEY}
  max_tokens: 4096
  timeout: 5m
  price:
    input: 3
    output: 15
max_turns: 8
safe_mode: false
budget:
  tokens: 200000
  usd: 0.5
output_schema:
  type: object
success: calls.exists(c, c.effect == 'write' && c.status == 'succeeded')
tools:
  - type: code_execution
    name: code_execution
    secrets:
      - SIGNING_KEY
    javascript:
      timeout: 5s
      memory_mb: 64
    python:
      timeout: 20s
      memory_mb: 512
  - type: api_call
    name: payments
    description: The payments API.
    approval: required
    rules:
      - when: request.method == 'GET'
        then: allow
      - when: request.path != '/v1/refunds' || size(request.query) > 0 || int(request.data.amount) < 1
        then: deny
      - when: int(request.data.amount) + run.writes.map(w, int(w.data.amount)).sum() < 5000
        then: allow
      - when: int(request.data.amount) <= 50000
        then: ask
      - when: "true"
        then: deny
        reason: Over the limit
    success: response.status < 300
    base_url: https://pay.example.com/v1
    hosts:
      - files.example.com
    headers:
      Authorization: Bearer ${secret:PAY_KEY}
    idempotency_header: Idempotency-Key
  - type: connector
    name: shop
    approval: required
    auth:
      type: oauth2
      token_url: https://id.example.com/token
      client_id: cordon
      client_secret: ${secret:SHOP_SECRET}
    operations:
      - getOrder
      - createRefund
    fixed:
      storeId: "42"
  - type: mcp
    name: github
    approval: never
    url: ${secret:MCP_URL}
    tools:
      - list_issues
      - add_comment
    read_only:
      - list_issues
  - type: browser
    name: browser
    approval: required
    hosts:
      - portal.example.com
    secrets:
      PORTAL_PASSWORD: portal.example.com
approvals:
  expires_in: 7d
  approvers:
    - finance-lead
  notify:
    - type: slack
      url: ${secret:SLACK_WEBHOOK}
webhooks:
  - url: https://hooks.example.com/cordon
    secret: ${secret:HOOK_KEY}
    events:
      - run.finished
schedules:
  - name: nightly
    cron: "0 7 * * MON-FRI"
    timezone: Europe/Berlin
    prompt: Write yesterday's report.
    input:
      id: 12345678901234567890123
