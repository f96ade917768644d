# Plays a model that writes one program, which reads every charge and refunds the duplicates.
- calls:
    - tool: code_execution
      arguments:
        language: javascript
        code: |
          const charges = [];
          for (let page = 1, more = true; more; page++) {
            const { body } = await tools.payments({ method: "GET", url: "/charges", query: { page } });
            charges.push(...body.charges);
            more = body.has_more;
          }
          const duplicates = Object.values(Object.groupBy(charges, (c) => c.order))
            .flatMap((same) => same.slice(1))
            .filter((c) => !c.refunded);
          // Started together, so a person is asked once.
          const refunds = await Promise.allSettled(duplicates.map((c) =>
            tools.payments({ method: "POST", url: "/refunds", body: { charge: c.id, amount: c.amount } })));
          ({ charges: charges.length, refunded: refunds.filter((r) => r.status === "fulfilled").length });
- answer: I read all the charges, and asked to refund the later one of each order that was charged twice.
