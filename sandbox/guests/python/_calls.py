"""Calls to tools. They collect here until the program can go no further, and then go to the host as a round."""

import asyncio
import dataclasses
import datetime
import decimal
import enum
import gc
import json
import keyword
import uuid
from collections.abc import Callable, Coroutine, Generator, Iterator, Mapping
from typing import Any, NoReturn

import _host  # type: ignore[import-not-found]
from _values import BINARY, decode, encode, readable, to_utf8

# The numbers of common/host.h.
STREAM_CALL, STREAM_WAIT = 6, 7

PREVIEWED = "[previewed call "


class ToolError(Exception):
    """A call that did not succeed."""

    __module__ = "builtins"

    id = status = reason = ""
    result: Any = None


def spelling(name: str) -> str:
    return f"tools.{name}" if name.isidentifier() and not keyword.iskeyword(name) else f"tools[{encode(name)}]"


class Unreadable:
    """Stands where a result is expected, and says why it is not one."""

    def _refuse(self, *_: object) -> NoReturn:
        raise NotImplementedError

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith(("_", "cr_", "gi_")):  # asyncio probes for these
            raise AttributeError(name)
        self._refuse()

    def __getitem__(self, _: object) -> NoReturn:
        self._refuse()

    def __contains__(self, _: object) -> NoReturn:
        self._refuse()

    def __iter__(self) -> NoReturn:
        self._refuse()

    def __len__(self) -> NoReturn:  # noqa: PLE0303
        self._refuse()

    def __bool__(self) -> bool:
        return True


class Preview(Unreadable, str):
    """The result of a call that was not sent. It is text so that print and json can show it."""

    def _refuse(self, *_: object) -> NoReturn:
        call = str(self).removeprefix(PREVIEWED).rpartition(":")[0]
        raise TypeError(f"call {call} was only previewed, so it has no result to read; make the calls that do not need its result first")


class PendingCall(Unreadable, Coroutine[Any, Any, Any]):
    """What a tool returns. Unlike a plain coroutine it starts at once, so that calls made in a row share a round."""

    def __init__(self, name: str, arguments: bytes) -> None:
        self._name, self._arguments = name, arguments
        self._waiters: list[asyncio.Future[None]] = []
        self._steps: Coroutine[Any, Any, Any] | None = None
        self._answered = False
        self._result: Any = None
        self._error: ToolError | None = None

    def __repr__(self) -> str:
        return f"[a call to {spelling(self._name)}: await it to get its result]"

    def _refuse(self, *_: object) -> NoReturn:
        written = f"{spelling(self._name)}(...)"
        raise TypeError(f"{written} was used without await; write: result = await {written}")

    def _awaited(self) -> bool:
        return any(not waiter.done() for waiter in self._waiters)

    async def _wait(self) -> Any:
        if not self._answered:
            unsent[self] = None  # again, if an earlier wait was cancelled
            self._waiters.append(asyncio.get_running_loop().create_future())
            try:
                await self._waiters[-1]
            finally:
                self.close()
        if self._error:
            raise self._error
        return self._result

    def __await__(self) -> Generator[Any, None, Any]:
        return self._wait().__await__()

    def send(self, value: Any) -> Any:
        self._steps = self._steps or self._wait()
        return self._steps.send(value)

    def throw(self, error: Any, *_: Any) -> Any:
        if self._steps:
            return self._steps.throw(error)
        self.close()
        raise error

    def close(self) -> None:
        """Withdraws a call that has not been sent, unless something else awaits it."""
        if not self._awaited():
            unsent.pop(self, None)


# Dicts keep the order in which the calls were started.
unsent: dict[PendingCall, None] = {}

# Calls that were unsent when an event loop stopped. asyncio.run then cancels them, which the program did not ask for.
left_behind: dict[PendingCall, None] = {}

first_answer_field = 0
any_previewed = False


def strictly(value: object) -> Any:
    """A result may be made readable, but a request must say what was meant. So this converts only what has one meaning."""
    if isinstance(value, PendingCall):
        value._refuse()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterator | range):
        return list(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, datetime.date | datetime.time | decimal.Decimal | enum.Enum | uuid.UUID | set | frozenset):
        return readable(value)
    advice = "pass text, such as base64" if isinstance(value, BINARY) else "pass dicts, lists, text and numbers"
    if isinstance(value, Coroutine | asyncio.Future):
        advice = "await it first"
    raise TypeError(f"an argument is of type {type(value).__name__}, which JSON cannot hold; {advice}")


encode_arguments = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=strictly).encode


def start_call(name: str, values: tuple[Any, ...], keywords: dict[str, Any]) -> PendingCall:
    text = encode_arguments(values[0] if values else keywords)
    if any_previewed and PREVIEWED in text:
        raise TypeError("the arguments hold the result of a call that was only previewed, and so has none")
    if len(values) + bool(keywords) > 1 or text[0] != "{":
        raise TypeError(f"a tool takes keywords or one dict; write: await {spelling(name)}(name=value)")
    call = PendingCall(name, to_utf8(text))
    unsent[call] = None
    return call


class Tools:
    """The global `tools`."""

    def __init__(self, names: list[str], field: int) -> None:
        global first_answer_field
        first_answer_field = field
        self.__names = names

    def __repr__(self) -> str:
        return ", ".join(map(spelling, self.__names))

    def __dir__(self) -> list[str]:
        return self.__names

    def __iter__(self) -> Iterator[str]:
        return iter(self.__names)

    def __getitem__(self, name: str) -> Callable[..., PendingCall]:
        if name not in self.__names:
            import difflib

            near = difflib.get_close_matches(str(name), self.__names, n=5, cutoff=0)
            raise AttributeError(f"there is no {spelling(str(name))}; the nearest are {', '.join(map(spelling, near))}")
        return lambda *values, **keywords: start_call(name, values, keywords)

    __getattr__ = __getitem__


def waits_for_call() -> bool:
    return any(call._awaited() for call in unsent)


def read_result(field: int) -> Any:
    """JSON has no cycles, so collecting while it is parsed would only slow each replay."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return decode(_host.read(field).decode())
    finally:
        if collecting:
            gc.enable()


def run_round() -> None:
    """Hands over the calls and delivers their answers. If there are none yet, the host ends the instance."""
    global any_previewed
    calls = list(unsent)
    unsent.clear()
    for call in calls:
        _host.write(STREAM_CALL, call._name.encode() + b"\n" + call._arguments)
    _host.write(STREAM_WAIT, b"")
    for i, (call_id, status, reason) in enumerate(decode(_host.read(first_answer_field).decode())):
        call = calls[i]
        if status == "previewed":
            any_previewed = True
            call._result = Preview(f"{PREVIEWED}{call_id}: not sent, so it has no result]")
        else:
            call._result = read_result(first_answer_field + 1 + i)
        if status not in ("succeeded", "previewed"):
            call._error = ToolError(f"call {call_id} to {call._name} ended as {status}{reason and ': ' + reason}")
            vars(call._error).update(id=call_id, status=status, reason=reason, result=call._result)
        call._answered = True
        left_behind.pop(call, None)
        for waiter in call._waiters:
            if not waiter.done():
                waiter.set_result(None)


def refuse_forgotten(last: object = None) -> None:
    """Raises if a call was started and not sent, other than the program's last value."""
    if forgotten := [call for call in left_behind | unsent if call is not last]:
        written = f"{spelling(forgotten[0]._name)}(...)"
        raise RuntimeError(
            f"the code ended with {len(forgotten)} of its calls never awaited, and so never sent; write: await {written}, "
            f"or for many: await asyncio.gather(*({written} for item in items), return_exceptions=True)"
        )
