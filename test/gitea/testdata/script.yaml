- calls:
    - tool: code_execution
      arguments:
        language: javascript
        code: |
          const issues = [];
          for (let page = 1; ; page++) {
            const {body} = await tools.gitea({method: "GET", url: `/issues?state=open&type=issues&limit=50&page=${page}`});
            if (!body.length) break;
            issues.push(...body);
          }
          const old = issues.filter(issue => /^Version: 1\./m.test(issue.body));
          const sent = await Promise.allSettled(old.flatMap(({number}) => [
            tools.gitea({method: "POST", url: `/issues/${number}/labels`, body: {labels: ["unsupported"]}}),
            tools.gitea({method: "POST", url: `/issues/${number}/comments`, body: {body: "Version 1 is no longer supported."}}),
            tools.gitea({method: "PATCH", url: `/issues/${number}`, body: {state: "closed"}}),
          ]));
          `read ${issues.length}, sent ${sent.filter(s => s.status === "fulfilled").length}`
- answer: I have triaged the reports against version 1.
