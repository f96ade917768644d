name: refunds
instructions: |
  Refund duplicate charges.
  Sign in to the portal with ${secret:PORTAL_PASSWORD}.
model:
  provider: openai
  name: some-model
  base_url: https://llm.example.com/v1
  api_key: ${secret:LLM_KEY}
  price: {input: 3.00, output: 15.00}
safe_mode: false
budget: {tokens: 200000, usd: 0.50}
output_schema: {type: object}
success: calls.exists(c, c.effect == 'write' && c.status == 'succeeded')
tools:
  - type: code_execution
    secrets: [SIGNING_KEY]
    python: {timeout: 20s, memory_mb: 512}
  - type: api_call
    name: payments
    description: The payments API.
    base_url: https://pay.example.com/v1
    hosts: [files.example.com]
    headers: {Authorization: "Bearer ${secret:PAY_KEY}"}
    idempotency_header: Idempotency-Key
    success: response.status < 300
    rules:
      - {when: "request.method == 'GET'", then: allow}
      - {when: "request.path != '/v1/refunds' || size(request.query) > 0 || int(request.data.amount) < 1", then: deny}
      - {when: "int(request.data.amount) + run.writes.map(w, int(w.data.amount)).sum() < 5000", then: allow}
      - {when: "int(request.data.amount) <= 50000", then: ask}
      - {when: "true", then: deny, reason: Over the limit}
  - type: connector
    name: shop
    openapi: ./shop.yaml
    operations: [getOrder, createRefund]
    fixed: {storeId: "42"}
    auth: {type: oauth2, token_url: "https://id.example.com/token", client_id: cordon, client_secret: "${secret:SHOP_SECRET}"}
  - type: mcp
    name: github
    url: ${secret:MCP_URL}
    tools: [list_issues, add_comment]
    read_only: [list_issues]
    approval: never
  - type: browser
    hosts: [portal.example.com]
    secrets: {PORTAL_PASSWORD: portal.example.com}
approvals:
  expires_in: 7d
  approvers: [finance-lead]
  notify: [{type: slack, url: "${secret:SLACK_WEBHOOK}"}]
webhooks:
  - {url: "https://hooks.example.com/cordon", secret: "${secret:HOOK_KEY}"}
schedules:
  - {name: nightly, cron: "0 7 * * MON-FRI", timezone: Europe/Berlin, prompt: Write yesterday's report., input: {id: 12345678901234567890123}}
