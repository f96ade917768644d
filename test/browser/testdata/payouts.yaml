# What is hard to lay out: long words, hidden characters, refusals, a named approver.
name: payouts
model:
  provider: script
  script:
    - calls:
        - {tool: payments, arguments: {method: GET, url: ../admin}}
        - {tool: payments, arguments: {method: DELETE, url: customers/cus_1042}}
        - {tool: payments, arguments: {method: GET, url: missing}}
        - tool: payments
          arguments:
            method: POST
            url: payouts/0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
            query: {notify: "false"}
            form: {amount: "90000", to: "acct_\u202e1234\u202c", note: "<img src=x onerror=alert(1)>\u200b\nA second line"}
        - {tool: payments, arguments: {method: POST, url: notes, body: {a: 1, b: 1, c: 1, d: 1, e: 1, f: "", text: Short}}}
        - {tool: payments, arguments: {method: POST, url: notes, body: {a: "1", b: 2, c: 2, d: 2, e: 2, text: "A long note, which goes on and on about the payout and the reasons for it, until there is no more room for it in the column where it stands, and it has to be cut."}}}
    - answer: All done.
tools:
  - type: api_call
    name: payments
    description: The payments API.
    base_url: http://SITE/v1
    rules:
      - {when: "request.method == 'DELETE'", then: deny, reason: Nothing may be deleted}
approvals: {approvers: [finance-lead]}
