"""Packs Unicode's root collation for locale.js: collation.py ALLKEYS_CLDR OUTPUT.

The output is rows of two 32-bit numbers, a key and an element, in the order of their keys. A key is a
code point, or two of 16 bits that sort as one letter. An element is 16 bits of weight for the letter,
11 for the accent and 5 for the case. A key with several elements has a row for each. A key with
no row continues the row before it, with a letter one higher for each step, unless that row is ABSENT.
"""

import re
import struct
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path

ABSENT = 0xFFFFFFFF


def entries(allkeys: str) -> Iterator[tuple[int, list[int]]]:
    for characters, weights in re.findall(r"^([0-9A-F ]+);([^#]+)", allkeys, re.MULTILINE):
        points = [int(point, 16) for point in characters.split()]
        found = re.findall(r"(\w{4})\.(\w{4})\.(\w{4})", weights)
        elements = [int(letter, 16) << 16 | int(accent, 16) << 5 | int(case, 16) for letter, accent, case in found]
        if not unicodedata.is_normalized("NFD", "".join(map(chr, points))):
            continue  # text is decomposed before it is looked up
        if len(points) == 1:
            yield points[0], elements
        elif len(points) == 2 and max(points) <= 0xFFFF:
            yield points[0] << 16 | points[1], elements


def rows(table: dict[int, list[int]]) -> Iterator[tuple[int, int]]:
    for key, elements in sorted(table.items()):
        if len(elements) > 1 or table.get(key - 1) != [elements[0] - (1 << 16)]:
            yield from ((key, element) for element in elements)
        if key + 1 not in table:
            yield key + 1, ABSENT


def main() -> None:
    allkeys, output = map(Path, sys.argv[1:])
    table = dict(entries(allkeys.read_text(encoding="utf-8")))
    output.write_bytes(b"".join(struct.pack("<II", *row) for row in rows(table)))


if __name__ == "__main__":
    main()
