"""A LangGraph agent that takes one prompt a line, and reports its answer and its time.

Usage: peer.py MODEL_URL API_URL DATABASE
"""

# The linters' environment does not have the peer.
# mypy: disable-error-code="import-not-found"

import json
import sys
import time
import uuid
from importlib.metadata import version
from platform import python_version
from typing import Any

import httpx
from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def build(model_url: str, client: httpx.Client) -> StateGraph:
    def shop(method: str, url: str, body: dict[str, Any] | None = None) -> str:
        """A shop."""
        return str(client.request(method, url, json=body).raise_for_status().text)

    tools = [tool(shop)]
    model = ChatOpenAI(
        model="mock", base_url=model_url, api_key="key-for-the-model"
    ).bind_tools(tools)

    def ask(state: MessagesState) -> dict[str, Any]:
        messages = [SystemMessage("Look after the orders."), *state["messages"]]
        return {"messages": [model.invoke(messages)]}

    graph = StateGraph(MessagesState)
    graph.add_node("model", ask)
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph


def main() -> None:
    model_url, api_url, database = sys.argv[1:]
    headers = {"Authorization": "Bearer key-for-the-shop"}
    with (
        httpx.Client(base_url=api_url, headers=headers, trust_env=False) as client,
        SqliteSaver.from_conn_string(database) as saver,
    ):
        agent = build(model_url, client).compile(checkpointer=saver)
        name = f"LangGraph {version('langgraph')} on Python {python_version()}"
        print(json.dumps(name), flush=True)
        for prompt in sys.stdin:
            thread = {"thread_id": str(uuid.uuid4())}
            began = time.perf_counter_ns()
            state = agent.invoke(
                {"messages": [("user", prompt.strip())]},
                {"configurable": thread, "recursion_limit": 100},
                durability="sync",
            )
            took = time.perf_counter_ns() - began
            answer = state["messages"][-1].content
            print(json.dumps({"took": took, "answer": answer}), flush=True)


if __name__ == "__main__":
    main()
