"""A peer that answers as peer.mjs does. Each call is a new session from pydantic-monty's pool."""

import json
import sys
import time

from pydantic_monty import Monty  # type: ignore[import-not-found]

with Monty() as pool:
    for line in sys.stdin:
        request = json.loads(line)
        start = time.perf_counter()
        for _ in range(request["count"]):
            with pool.checkout() as session:
                result = session.feed_run(request["code"])
        print(json.dumps({"ms": (time.perf_counter() - start) * 1000 / request["count"], "result": result}), flush=True)
