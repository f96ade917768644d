name: portal
model:
  provider: script
  script:
    - calls: [{tool: browser, arguments: {url: "http://SITE/login"}}]
    - calls:
        - tool: browser
          arguments:
            url: http://SITE/login
            steps:
              - {action: fill, selector: "#password", value: "${secret:PORTAL_PASSWORD}"}
              - {action: click, selector: button}
    - calls:
        - tool: browser
          arguments:
            url: http://SITE/orders
            steps:
              - {action: fill, selector: "#quantity", value: "12"}
              - {action: click, selector: button}
    - answer: I ordered 12 boxes.
safe_mode: false
tools:
  - type: browser
    hosts: ["SITE"]
    secrets: {PORTAL_PASSWORD: "SITE"}
    rules:
      - {when: "request.path == '/login'", then: allow}
