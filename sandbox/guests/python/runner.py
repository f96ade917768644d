"""The life of one Python call. This module runs once, before the snapshot; each call is run()."""

import _locale
import ast
import asyncio
import base64
import dataclasses
import datetime
import decimal
import enum
import errno
import gc
import importlib
import inspect
import json
import linecache
import locale
import math
import random
import re
import selectors
import sys
import textwrap
import time
import traceback
import types
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import _host  # type: ignore[import-not-found]

# The numbers of common/host.h.
FIELD_CODE, FIELD_INPUT, FIELD_INDEX, FIELD_FIRST_ARTIFACT = 1, 2, 3, 4
STREAM_RESULT, STREAM_MESSAGE, STREAM_BYTES = 3, 4, 5
STATUS_OK, STATUS_EXCEPTION, STATUS_MEMORY = 0, 1, 2

FILENAME = "<code>"
RESULT = "<result>"  # a global that no program can name
BINARY = (bytes, bytearray, memoryview)

# Already imported in every call, at no cost to those that do not use them.
PRELOADED = """bisect calendar collections copy csv encodings.ascii encodings.cp1252 encodings.latin_1 encodings.utf_8_sig
    fractions functools hashlib heapq hmac io itertools operator pathlib sqlite3 statistics string _strptime
    tempfile unicodedata urllib.parse uuid zlib zoneinfo"""


class Clock(selectors.SelectSelector):
    """A selector for a world where only time can pass."""

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout is None:
            raise RuntimeError("the code awaits something that can never happen")
        time.sleep(max(timeout, 0))
        return []


class EventLoop(asyncio.SelectorEventLoop):
    """A loop without the sockets that would let threads and signals wake it."""

    def __init__(self) -> None:
        super().__init__(Clock())

    def _make_self_pipe(self) -> None: ...
    def _close_self_pipe(self) -> None: ...
    def _write_to_self(self) -> None: ...


class EventLoopPolicy(asyncio.events.BaseDefaultEventLoopPolicy):
    _loop_factory = EventLoop


def reset_event_loop() -> None:
    asyncio.set_event_loop_policy(EventLoopPolicy())  # type: ignore[abstract]  # there are no child processes to watch


def set_locale(category: int, name: str | None = None) -> str:
    """Refuses a locale that libc would accept and then ignore."""
    if name and name.partition(".")[0] not in ("C", "POSIX"):
        raise locale.Error(f"there is no locale {name} here; use format(), as in f'{{n:,.2f}}'")
    return _locale.setlocale(category, name)


def keep_last_value(body: list[ast.stmt], keep: Callable[[ast.expr], ast.stmt]) -> None:
    """Replaces the expression that a block ends with, also inside a final if, with, try or match."""
    match body[-1] if body else None:
        case ast.Expr(value=value) as last:
            body[-1] = ast.copy_location(keep(value), last)
        case ast.If() as last:
            keep_last_value(last.body, keep)
            keep_last_value(last.orelse, keep)
        case ast.With() | ast.AsyncWith() as last:
            keep_last_value(last.body, keep)
        case ast.Try() as last:
            for block in (last.orelse or last.body, *(handler.body for handler in last.handlers)):
                keep_last_value(block, keep)
        case ast.Match() as last:
            for case in last.cases:
                keep_last_value(case.body, keep)


def assign_result(value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.copy_location(ast.Name(RESULT, ast.Store()), value)], value)


class IntoFunction(ast.NodeTransformer):
    """Rewrites the top-level statements that a function may not contain."""

    def __init__(self) -> None:
        self.imports: list[ast.stmt] = []

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.expr():
                return node
            case ast.ImportFrom(names=[ast.alias(name="*")]) | ast.ImportFrom(module="__future__"):
                self.imports.append(node)
                return ast.copy_location(ast.Pass(), node)
            case ast.AnnAssign():
                node.simple = 0  # or its name could not be global
        return self.generic_visit(node)


def compile_module(body: list[ast.stmt]) -> types.CodeType:
    code: types.CodeType = compile(ast.Module(body), FILENAME, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return code


def run_as_function(tree: ast.Module, scope: dict[str, Any]) -> Any:
    """Runs a program that has a top-level return as a function whose variables are all global."""
    rewriter = IntoFunction()
    rewriter.visit(tree)

    def define(header: str, names: Iterable[str]) -> Any:
        function: Any = ast.parse(f"{header} main(): pass").body[0]
        function.name = "<module>"
        function.body = [ast.copy_location(ast.Global([RESULT, *names]), function), *tree.body]
        exec(compile_module([*rewriter.imports, function]), scope)  # noqa: S102
        return scope.pop(function.name)

    draft = define("async def", []).__code__
    names = [name for name in draft.co_varnames + draft.co_cellvars if name.isidentifier()]
    try:
        main = define("def", names)
    except SyntaxError:  # it awaits
        main = define("async def", names)
    value = asyncio.run(main()) if inspect.iscoroutinefunction(main) else main()
    return scope.pop(RESULT, None) if value is None else value


def evaluate(source: str, scope: dict[str, Any]) -> Any:
    try:
        tree = ast.parse(source, FILENAME)
    except IndentationError:
        tree = None
    tree = tree or ast.parse(textwrap.dedent(source), FILENAME)
    keep_last_value(tree.body, assign_result)
    try:
        code = compile_module(tree.body)
    except SyntaxError as error:
        if error.msg != "'return' outside function":
            raise
        code = None
    if code is None:
        value = run_as_function(tree, scope)
    else:
        if waiting := eval(code, scope):
            asyncio.run(waiting)
        value = scope.pop(RESULT, None)
    return asyncio.run(value) if isinstance(value, types.CoroutineType) else value


def contiguous(data: bytes | bytearray | memoryview) -> memoryview:
    """Returns data in one piece, which takes a copy only for a view with a step."""
    view = memoryview(data)
    return view if view.c_contiguous and view.nbytes else memoryview(view.tobytes())


def readable(value: Any) -> Any:
    """Returns value in the types that JSON has."""
    if type(value) in (str, int, bool, types.NoneType):
        return value
    match value:
        case enum.Enum():
            return readable(value.value)
        case float() if not math.isfinite(value):
            return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        case str() | int() | float():
            return value
        case list() | tuple():
            return [readable(item) for item in value]
        case Mapping():
            pairs = [[readable(key), readable(item)] for key, item in value.items()]
            result = {key if isinstance(key, str) else encode(key): item for key, item in pairs}
            return result if len(result) == len(pairs) else pairs
        case datetime.date() | datetime.time():
            return value.isoformat()
        case decimal.Decimal():
            return format(value, "f") if value.is_finite() and abs(value.adjusted()) < 100 else str(value)
        case bytes() | bytearray() | memoryview():
            data = contiguous(value)
            try:
                return str(data, "utf-8")
            except UnicodeDecodeError:
                return "base64:" + base64.b64encode(data).decode()
        case set() | frozenset():
            try:
                return readable(sorted(value))
            except TypeError:
                return readable(sorted(value, key=repr))
        case BaseException() | type():
            return repr(value)
        case _ if dataclasses.is_dataclass(value):
            return {field.name: readable(getattr(value, field.name)) for field in dataclasses.fields(value)}
        case Iterable():
            return [readable(item) for item in value]
    text = str(value)
    return readable(vars(value)) if text == object.__repr__(value) and hasattr(value, "__dict__") else text


encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
decode = json.JSONDecoder().decode


def to_json(value: Any) -> bytes:
    try:
        text = encode(readable(value))
    except RecursionError:
        raise ValueError("the result contains itself, or is nested too deeply") from None
    try:
        return text.encode()
    except UnicodeEncodeError:  # half of a surrogate pair
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


NO_NETWORK = "Code has no network: make the request with a tool, and pass its result as input or an artifact."
ADVICE = {
    "pandas polars": "Use csv, sqlite3, statistics and decimal from the standard library.",
    "numpy scipy sympy": "Use math, statistics, fractions and decimal from the standard library.",
    "requests httpx aiohttp urllib3 ssl _ssl": NO_NETWORK,
    "pytz dateutil": "Use datetime and zoneinfo from the standard library.",
    "bs4 lxml": "Use html.parser or xml.etree.ElementTree from the standard library.",
}


def advice_for(error: BaseException, files: set[str], line: str) -> str:
    if isinstance(error, ModuleNotFoundError):
        package = (error.name or "").partition(".")[0]
        known = (advice for names, advice in ADVICE.items() if package in names.split())
        return next(known, "Only the standard library is here, and nothing can be installed.")
    if files & {"socket.py", "request.py", "client.py"} or "'_socket'" in str(error):
        return NO_NETWORK
    if files & {"subprocess.py", "threading.py"} or re.search(r"'os' has no attribute '(system|fork|exec|spawn)", str(error)):
        return "There are no threads or subprocesses: do the work in turn, or with asyncio."
    if isinstance(error, OSError) and error.errno in (errno.ENOENT, errno.EROFS):
        return "Only /tmp can be written, and it starts empty. Data arrives in the globals input and artifacts."
    if isinstance(error, KeyError) and "<frozen os>" in files:
        return "There are no environment variables. Data arrives in the globals input, secrets and artifacts."
    if isinstance(error, TypeError) and re.search(r"\binput\(", line):
        return "There is no keyboard: input is not a function here, but the call's input, already parsed from JSON."
    if isinstance(error, TypeError | AttributeError) and re.search(r"\bsecrets(\[|\.get\b)", line):
        return "The global secrets is a dict that needs no import, and `import secrets` hides it."
    return ""


def chain(report: traceback.TracebackException | None) -> Iterator[traceback.TracebackException]:
    if report:
        yield report
        for other in (report.__cause__, report.__context__, *(report.exceptions or ())):
            yield from chain(other)


def describe(error: BaseException) -> str:
    """Returns a traceback that has only the program's own frames."""
    # A runaway recursion can leave millions of frames, of which the first few tell all.
    limit = 30 if isinstance(error, RecursionError | MemoryError) else None
    report = traceback.TracebackException.from_exception(error, limit=limit, lookup_lines=False)
    files = {frame.filename.rpartition("/")[2] for frame in report.stack}
    for part in chain(report):
        part.stack[:] = [frame for frame in part.stack if frame.filename == FILENAME]
    text = "".join(report.format())
    if len(text) > 3000:
        text = f"{text[:1500]}\n[...]\n{text[-1500:]}"
    line = report.stack[-1].line if report.stack else None
    return (text + advice_for(error, files, line or "")).strip()


def load_globals(scope: dict[str, Any]) -> None:
    index = decode(_host.read(FIELD_INDEX).decode())
    scope["input"] = decode(_host.read(FIELD_INPUT).decode())
    scope["secrets"] = index.get("secrets", {})
    scope["artifacts"] = {}
    for field, artifact in enumerate(index.get("artifacts", ()), FIELD_FIRST_ARTIFACT):
        data = _host.read(field)
        scope["artifacts"][artifact["name"]] = data.decode() if artifact["text"] else data


# Given up when the program fails, so that there is room to say where.
reserve = [bytes(1 << 20)]


def run() -> int:
    scope = sys.modules["__main__"].__dict__
    try:
        random.seed(random.SystemRandom().getrandbits(256))
        source = _host.read(FIELD_CODE).decode()
        linecache.cache[FILENAME] = (len(source), None, source.replace("\r\n", "\n").split("\n"), FILENAME)
        load_globals(scope)
        try:
            value = evaluate(source, scope)
        except SystemExit as stop:
            if stop.code not in (None, 0):
                raise
            value = None
        if isinstance(value, BINARY):
            _host.write(STREAM_BYTES, contiguous(value))
        _host.write(STREAM_RESULT, to_json(value))
    except BaseException as error:  # noqa: BLE001
        reserve.clear()
        sys.settrace(None)
        sys.setrecursionlimit(1000)
        no_memory = isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.ENOMEM))
        _host.write(STREAM_MESSAGE, describe(error).encode(errors="replace"))
        return STATUS_MEMORY if no_memory else STATUS_EXCEPTION
    return STATUS_OK


def boot() -> None:
    for name in PRELOADED.split():
        importlib.import_module(name)
    reset_event_loop()
    locale._setlocale = set_locale  # type: ignore[attr-defined]
    sys.path.append("/tmp")
    warnings.simplefilter("ignore", DeprecationWarning)

    # Pay now for what the first use of each part sets up.
    to_json(evaluate("x = [1.5, {'a': None}]\nx", {}))
    try:
        evaluate("await __import__('asyncio').sleep(0)\nreturn 1 / 0", {})
    except ZeroDivisionError as error:
        describe(error)
    reset_event_loop()  # or get_event_loop would refuse to make one

    # A collection writes to every object that it visits, which would copy the snapshot's pages.
    gc.collect()
    gc.freeze()


boot()
