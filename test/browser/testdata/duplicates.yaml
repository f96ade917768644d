name: duplicates
model:
  provider: script
  price: {input: 3.00, output: 15.00}
  script:
    - calls:
        - tool: code_execution
          arguments:
            language: javascript
            code: |
              const all = [];
              for (let page = 1, more = true; more; page++) {
                const {body} = await tools.payments({method: "GET", url: "payments", query: {page}});
                all.push(...body.data);
                more = body.has_more;
              }
              const twice = all.filter((c, i) => all.findIndex((d) => d.order === c.order) < i);
              const refunds = await Promise.allSettled(twice.map((c) =>
                tools.payments({method: "POST", url: "refunds", body: {charge: c.id, amount: c.amount}})));
              refunds.map((r) => r.status);
    - answer: Six orders were charged twice. I refunded five, and the approver rejected the refund of ch_2507.
tools:
  - {type: code_execution, tools: [payments]}
  - type: api_call
    name: payments
    description: The payments API.
    base_url: http://SITE/v1
    headers: {Authorization: "Bearer ${secret:PAY_KEY}"}
    idempotency_header: Idempotency-Key
