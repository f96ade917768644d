"""Pages through the API over one connection, and reports its total and its time.

Usage: pages.py HOST:PORT
"""

import json
import sys
import time
from http.client import HTTPConnection


def main() -> None:
    began = time.perf_counter_ns()
    connection = HTTPConnection(sys.argv[1], timeout=60)
    total, page = 0, 1
    while page:
        connection.request("GET", f"/issues?page={page}")
        body = json.load(connection.getresponse())
        total += sum(issue["number"] for issue in body["issues"])
        page = body["next"]
    took = time.perf_counter_ns() - began
    print(json.dumps({"took": took, "answer": str(total)}))


if __name__ == "__main__":
    main()
