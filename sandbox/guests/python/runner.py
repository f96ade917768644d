"""The life of one Python call. This module runs once, before the snapshot; each call is run()."""

import _locale
import ast
import asyncio
import builtins
import errno
import gc
import importlib
import inspect
import linecache
import locale
import os
import random
import re
import sys
import textwrap
import traceback
import types
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import _calls
import _host  # type: ignore[import-not-found]
from _loop import reset_event_loop
from _values import BINARY, contiguous, decode, to_json, to_utf8

# The numbers of common/host.h.
FIELD_CODE, FIELD_INPUT, FIELD_RUN_INPUT, FIELD_INDEX, FIELD_FIRST_ARTIFACT = 1, 2, 3, 4, 5
STREAM_RESULT, STREAM_MESSAGE, STREAM_BYTES, STREAM_FILE_NAME, STREAM_FILE = 3, 4, 5, 8, 9
STATUS_OK, STATUS_EXCEPTION, STATUS_MEMORY, STATUS_BROKEN = 0, 1, 2, 3

FILENAME = "<code>"
IMMORTAL = (1 << 30) - 1  # as a count of references
RESULT = "<result>"  # a global that no program can name

# Already imported in every call, at no cost to those that do not use them.
PRELOADED = """bisect calendar collections copy csv encodings.ascii encodings.cp1252 encodings.latin_1 encodings.utf_8_sig
    fractions functools hashlib heapq hmac io itertools operator pathlib sqlite3 statistics string _strptime
    tempfile unicodedata urllib.parse uuid zlib zoneinfo"""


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
    if type(value) is _calls.PendingCall:
        _calls.refuse_forgotten(value)  # or awaiting the last call would send those before it
        return asyncio.run(value)
    return asyncio.run(value) if isinstance(value, types.CoroutineType) else value


def save(name: str, data: str | bytes | bytearray | memoryview) -> None:
    if not isinstance(name, str) or not isinstance(data, (str, *BINARY)):
        raise TypeError('save takes a name, and text or bytes; write: save("report.json", json.dumps(value))')
    _host.write(STREAM_FILE_NAME, name.encode())
    _host.write(STREAM_FILE, to_utf8(data) if isinstance(data, str) else contiguous(data))


NO_NETWORK = "Code has no network: make the request with a tool, and pass its result as input or an artifact."
ADVICE = {
    "pandas polars": "Use csv, sqlite3, statistics and decimal from the standard library.",
    "numpy scipy sympy": "Use math, statistics, fractions and decimal from the standard library.",
    "requests httpx aiohttp urllib3 ssl _ssl": NO_NETWORK,
    "pytz dateutil": "Use datetime and zoneinfo from the standard library.",
    "bs4 lxml": "Use html.parser or xml.etree.ElementTree from the standard library.",
}


def advice_for(error: BaseException, files: set[str], line: str) -> str:
    if isinstance(error, NameError | ModuleNotFoundError) and error.name == "tools":
        if _calls.first_answer_field:
            return "The global tools needs no import."
        return "This code has no tools to call: call the tool yourself, and pass its result as input or an artifact."
    if isinstance(error, RuntimeError) and re.search("from a running event loop|event loop is already running", str(error)):
        return "Code that has an await at its top level is already in an event loop; write: await main()"
    if isinstance(error, SyntaxError) and "outside async function" in str(error):
        return "Write async def for each function that awaits, and await its calls."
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
    limit = 30 if isinstance(error, RecursionError | MemoryError | SystemError) else None
    report = traceback.TracebackException.from_exception(error, limit=limit, lookup_lines=False)
    files = {frame.filename.rpartition("/")[2] for frame in report.stack}
    for part in chain(report):
        part.stack[:] = [frame for frame in part.stack if frame.filename == FILENAME]
    text = "".join(report.format())
    if len(text) > 3000:
        text = f"{text[:1500]}\n[...]\n{text[-1500:]}"
    line = report.stack[-1].line if report.stack else None
    advice = advice_for(error, files, line or "")
    if advice == NO_NETWORK and _calls.first_answer_field:
        advice = "Code has no network: write await tools.NAME(...)."
    return (text + advice).strip()


def load_globals(scope: dict[str, Any]) -> None:
    index = decode(_host.read(FIELD_INDEX).decode())
    scope["input"] = decode(_host.read(FIELD_INPUT).decode())
    scope["run_input"] = decode(_host.read(FIELD_RUN_INPUT).decode())
    scope["secrets"] = index.get("secrets", {})
    scope["artifacts"] = {}
    for field, artifact in enumerate(index.get("artifacts", ()), FIELD_FIRST_ARTIFACT):
        data = _host.read(field)
        scope["artifacts"][artifact["name"]] = data.decode() if artifact["text"] else data
    if "tools" in index:
        scope["tools"] = _calls.Tools(index["tools"], FIELD_FIRST_ARTIFACT + len(scope["artifacts"]))
        scope["asyncio"] = asyncio  # nearly every such program needs it


# Given up when the program fails, so that there is room to say where.
reserve = [bytes(1 << 20)]


def seed_random() -> None:
    random.seed(int.from_bytes(os.urandom(32)))


def run() -> int:
    scope = sys.modules["__main__"].__dict__
    try:
        seed_random()
        source = _host.read(FIELD_CODE).decode()
        linecache.cache[FILENAME] = (len(source), None, source.replace("\r\n", "\n").split("\n"), FILENAME)
        load_globals(scope)
        try:
            value = evaluate(source, scope)
        except SystemExit as stop:
            if stop.code not in (None, 0):
                raise
            value = None
        if _calls.first_answer_field:
            _calls.refuse_forgotten()
        if isinstance(value, BINARY):
            _host.write(STREAM_BYTES, contiguous(value))
        _host.write(STREAM_RESULT, to_json(value))
    except BaseException as error:  # noqa: BLE001
        reserve.clear()
        sys.settrace(None)
        sys.setrecursionlimit(1000)
        no_memory = isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.ENOMEM))
        _host.write(STREAM_MESSAGE, describe(error).encode(errors="replace"))
        if isinstance(error, SystemError):  # CPython can lose a MemoryError while it unwinds
            return STATUS_BROKEN
        return STATUS_MEMORY if no_memory else STATUS_EXCEPTION
    return STATUS_OK


def immortalize(objects: list[Any]) -> None:
    """Counting a reference writes to the object, and so would copy its page of the snapshot."""
    while objects:
        value = objects.pop()
        if sys.getrefcount(value) < IMMORTAL and value is not reserve[0]:
            _host.immortalize(value)
            objects += gc.get_referents(value)
            # The collector's view leaves out what cannot be part of a cycle.
            if type(value) is types.CodeType:
                objects += (value.co_consts, value.co_names, value.co_name, value.co_qualname, value.co_filename)
            elif type(value) is dict:
                objects += value


def boot() -> None:
    for name in PRELOADED.split():
        importlib.import_module(name)
    reset_event_loop()
    locale._setlocale = set_locale  # type: ignore[attr-defined]
    vars(builtins).update(save=save, ToolError=_calls.ToolError)
    sys.path.append("/tmp")
    warnings.simplefilter("ignore", DeprecationWarning)

    # Pay now for what the first use of each part sets up, and for the rewriting of bytecode that the next uses do.
    for _ in range(20):
        seed_random()
        to_json(evaluate("x = [1.5, {'a': None}]\nx", decode("{}")))
    try:
        evaluate("await __import__('asyncio').sleep(0)\nreturn 1 / 0", {})
    except ZeroDivisionError as error:
        describe(error)
    reset_event_loop()  # or get_event_loop would refuse to make one

    # A collection writes to every object that it visits, which would copy the snapshot's pages.
    gc.collect()
    immortalize(gc.get_objects())
    gc.freeze()


boot()
