"""Packs the time zones and their English names for dates.js: zones.py ZONEINFO CLDR_COMMON OUTPUT.

Each line is a zone's name, a space, and JSON: the name of a zone with the same data, or [kinds, changes, rules].
A kind is [offset in seconds, long name, short name], and the first holds before any change. A change is the seconds
since the last one (or since EARLIEST) in base 36, and a character for its kind, from A on. After the last change,
each rule [month, week, weekday, seconds from midnight in UTC, kind] is a change that comes every year.
"""

import json
import re
import sys
from bisect import bisect_right
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree
from zoneinfo._common import load_data

EARLIEST = -(1 << 33)

Kind = tuple[int, str, str]


def metazones(cldr: Path) -> dict[str, list[tuple[int, int, str]]]:
    """Returns when each zone was in each metazone: a group of zones that share names."""

    def seconds(text: str) -> int:
        return int(datetime.fromisoformat(text + "Z").timestamp())

    return {
        zone.attrib["type"]: [
            (seconds(use.get("from", "1970-01-01 00:00")), seconds(use.get("to", "9999-01-01 00:00")), use.attrib["mzone"]) for use in zone
        ]
        for zone in ElementTree.parse(cldr / "supplemental/metaZones.xml").iter("timezone")
    }


def english(cldr: Path) -> dict[tuple[str, str, str], str]:
    """Returns names by zone or metazone, length, and season."""
    tree = ElementTree.parse(cldr / "main/en.xml")
    names = {
        (zone.attrib["type"], length.tag, season.tag): season.text or ""
        for zone in (*tree.iter("zone"), *tree.iter("metazone"))
        for length in zone
        for season in length
    }
    return names | {("Etc/UTC", "short", "standard"): "UTC"}  # which English inherits


def cldr_ids(cldr: Path) -> dict[str, str]:
    lists = [zone.get("alias", "").split() for zone in ElementTree.parse(cldr / "bcp47/timezone.xml").iter("type")]
    return {alias: aliases[0] for aliases in lists for alias in aliases}


def duration(text: str) -> int:
    seconds = sum(int(part) * unit for part, unit in zip(text.lstrip("+-").split(":"), (3600, 60, 1), strict=False))
    return -seconds if text.startswith("-") else seconds


def base36(n: int) -> str:
    return (base36(n // 36) if n >= 36 else "") + "0123456789abcdefghijklmnopqrstuvwxyz"[n % 36]


def pack(path: Path, zone: str, uses: list[tuple[int, int, str]], names: dict[tuple[str, str, str], str]) -> str:
    with path.open("rb") as file:
        indexes, times, offsets, summers, _, footer = load_data(file)
    kinds: dict[Kind, int] = {}

    def kind(time: int, offset: int, summer: bool) -> int:
        if zone == "Europe/Dublin":  # its law makes winter the exception, and CLDR does not
            summer = offset > 0
        metazone = next((name for start, end, name in uses if start <= time < end), "")
        season = "daylight" if summer else "standard"
        long, short = (names.get((zone, length, season)) or names.get((metazone, length, season), "") for length in ("long", "short"))
        return kinds.setdefault((offset, long, short), len(kinds))

    last, current, changes = EARLIEST, kind(EARLIEST, offsets[0], False), ""
    for time in sorted({*times, *(start for start, _, _ in uses)}):
        index = indexes[bisect_right(times, time) - 1] if times and time >= times[0] else 0
        if (new := kind(time, offsets[index], bool(summers[index]))) != current:
            changes += base36(time - last) + chr(ord("A") + new)
            last, current = time, new

    rules = []
    if footer and b"," in footer:
        head, *dates = footer.decode().split(",")
        west = re.findall(r"[-+\d:]+", re.sub(r"<.*?>", " ", head))
        winter = -duration(west[0])
        summer = -duration(west[1]) if west[1:] else winter + 3600
        for date, before, after in zip(dates, (winter, summer), (summer, winter), strict=True):
            day, _, clock = date.removeprefix("M").partition("/")
            rules.append([*map(int, day.split(".")), duration(clock or "2") - before, kind(last, after, after == summer)])
    if len(kinds) > ord("a") - ord("A"):
        raise ValueError(f"{zone} has too many kinds of time")
    return json.dumps([list(kinds), changes, sorted(rules)], separators=(",", ":"))


def main() -> None:
    zoneinfo, cldr, output = map(Path, sys.argv[1:])
    uses, names, ids = metazones(cldr), english(cldr), cldr_ids(cldr)
    first_with: dict[str, str] = {}
    lines = []
    for path in sorted(zoneinfo.rglob("*")):
        name = path.relative_to(zoneinfo).as_posix()
        if name.split("/")[0] in ("Factory", "localtime", "posixrules", "posix", "right") or not path.is_file():
            continue
        if path.read_bytes().startswith(b"TZif"):
            zone = ids.get(name, name)
            data = pack(path, zone, uses.get(zone, []), names)
            same = first_with.setdefault(data, name)
            lines.append(f"{name} {data if same == name else json.dumps(same)}\n")
    output.write_text("".join(lines), encoding="ascii")


if __name__ == "__main__":
    main()
