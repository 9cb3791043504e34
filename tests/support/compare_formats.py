"""compare_formats.py CAPTURE: holds every table of every format against the CSV.

Each format is read back with a parser that is not opscope's. It prints each disagreement, and then
the number of comparisons.
"""

import csv
import json
import math
import re
import subprocess
import sys
from functools import partial

CAPTURE = sys.argv[1]
ALL_ROWS = ("--top", "300")
STATUSES = ("exact", "estimated", "partial")
FACTORS = {"": 1, "%": 0.01, "ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}
FACTORS |= {unit: 1024**power for power, unit in enumerate(("B", "KiB", "MiB", "GiB", "TiB"))}
FIGURE = re.compile(r"(-?\d[\d,]*(?:\.(\d+))?(?:e[-+]\d+)?)(%| [num]?s\b| (?:[KMGT]i)?B\b)?")

# The tables whose rows are a list of the JSON: its path, and the key that has a row's status.
JSON_LISTS = {
    "findings": ("findings", "status"),
    "ranks": ("ranks", None),
    "processes": ("processes", None),
    "containers": ("containers", None),
    "ops": ("ops", "derived_status"),
    "instants": ("instants", "status"),
    "counters": ("counters", "status"),
    "roofline": ("roofline.points", "status"),
    "functions": ("cpu.functions", None),
    "python_lines": ("cpu.python_lines", None),
    "threads": ("waits.threads", None),
    "files": ("io.files", None),
    "devices": ("gpu.devices", None),
}

compared = 0


def opscope(*arguments):
    return subprocess.run(["opscope", *arguments], capture_output=True, text=True)


def report(*arguments):
    return opscope("report", CAPTURE, *arguments).stdout


def expect(is_so, *where):
    global compared
    compared += 1
    if not is_so:
        print("differs:", *where)


def is_same(field, number):
    if field == "" or number is None:
        return field == "" and number is None
    return math.isclose(float(field), number, rel_tol=1e-5)


def shows(words, number):
    """Whether the words have a figure that is this number, to the digits that it is shown with."""
    for digits, decimals, unit in FIGURE.findall(words):
        factor = FACTORS[unit.strip()]
        error = abs(float(digits.replace(",", "")) * factor - number)
        if error <= max(factor * 0.5001 * 10 ** -len(decimals), abs(number) * 0.005):
            return True
    return False


def follow(value, path):
    for key in path.split("."):
        value = value and value[key]
    return value


def single_figures(value, path=""):
    for key, member in value.items():
        if isinstance(member, dict) and path + key not in ("session.host", "session.config"):
            yield from single_figures(member, f"{path}{key}.")
        elif type(member) in (int, float) and key not in ("schema", "exit_code", "pid", "tid"):
            yield path + key, member


def check_json(name, rows, whole):
    path, status_key = JSON_LISTS[name]
    listed = follow(whole, path) or []
    expect(len(listed) == len(rows), name, "the number of rows in JSON")
    for row, item in zip(rows, listed, strict=False):
        for key in row.keys() & item.keys():
            if type(item[key]) in (int, float):
                expect(is_same(row[key], item[key]), name, key, row[key], item[key])
        if status_key:
            expect(row["status"] == item[status_key], name, "status in JSON", row)


def page_rows(sheet):
    keys = [column["key"] for column in sheet["columns"]]
    by_row = zip(*(column["cells"] for column in sheet["columns"]), strict=True)
    return [dict(zip(keys, cells, strict=True)) for cells in by_row]


def take(items, matches):
    """Removes the first item that matches. Rows that tie may come in any order."""
    for index, item in enumerate(items):
        if matches(item):
            return items.pop(index)
    return None


def has_numbers(row, shown, keys):
    return row["status"] == shown["status"] and all(is_same(row[k], shown[k]) for k in keys)


def check_page(name, rows, sheet):
    """The page has the CSV's rows, but for those that it says it left out."""
    numeric = [column["key"] for column in sheet["columns"] if column["unit"] != "text"]
    remaining = list(rows)
    for shown in page_rows(sheet):
        found = take(remaining, partial(has_numbers, shown=shown, keys=numeric))
        expect(found, name, "a row of the page", shown)
    expect(len(remaining) == sheet["omitted"], name, "the rows left out")


def status_in(words, otherwise):
    marks = re.findall(r"[(|] ?(exact|estimated|partial) ?[)|]", words)
    return marks[-1] if marks else otherwise


def is_line_of(line, row, keys, heading):
    """A line's status is its own mark, or else the heading's."""
    return status_in(line, status_in(heading, "exact")) == row["status"] and all(
        row[key] is None or shows(line, row[key]) for key in keys
    )


def check_lines(name, sheet, heading, lines):
    """Text and Markdown have the page's rows, with the columns that their headings name."""
    keys = [
        column["key"]
        for column in sheet["columns"]
        if column["unit"] != "text"
        and re.search(rf"(  |\| ){re.escape(column['title'])}(  | \||$)", heading)
    ]
    expect(keys or name == "figures", name, "no column of figures in", heading)
    for row in page_rows(sheet):
        found = take(lines, partial(is_line_of, row=row, keys=keys, heading=heading))
        expect(found, name, "no line for", row)
    expect(not lines, name, "lines that the page lacks", lines)


def check_for_people(name, sheet):
    text = report("-f", "text", "--table", name, *ALL_ROWS).splitlines()
    markdown = report("-f", "markdown", "--table", name, *ALL_ROWS).splitlines()
    if sheet["sentences"]:
        for row, sentence in zip(page_rows(sheet), sheet["sentences"], strict=True):
            expect(status_in(sentence.split("\n")[0], "exact") == row["status"], name, sentence)
            expect(" ".join(sentence.split()) in " ".join(" ".join(text).split()), name, sentence)
        expect(sum(line[:2] == "- " for line in markdown) == len(sheet["sentences"]), name)
        return
    table = [line for line in markdown if line.startswith("|")]
    check_lines(name, sheet, text[1], text[2:])
    check_lines(name, sheet, markdown[1] + " " + table[0], table[2:])


def check_figures(rows, whole):
    figures = {row["name"]: row for row in rows}
    in_json = dict(single_figures(whole))
    expect(figures.keys() == in_json.keys(), "figures", figures.keys() ^ in_json.keys())
    for path in figures.keys() & in_json.keys():
        expect(is_same(figures[path]["value"], in_json[path]), "figures", path)
    for group in ("steps", "tokens.generation", "ops_total", "cpu", "memory.heap"):
        status = follow(whole, group.removesuffix(".generation") + ".status")
        for path, row in figures.items():
            if path.startswith(group + "."):
                expect(row["status"] == status, "figures", path, row["status"], status)
    diff = json.loads(opscope("diff", CAPTURE, CAPTURE, "-f", "json").stdout)
    expect(len(diff["figures"]) == len(figures), "the figures of a diff")
    for change in diff["figures"]:
        row = figures[change["name"]]
        expect(is_same(row["value"], change["after"]), "diff", change)
        expect(row["status"] == change["status"], "diff", change)


def main():
    whole = json.loads(report("-f", "json"))
    page = re.search(r'id="data"[^>]*>(.*?)</script>', report("-f", "html"), re.S)[1]
    sheets = {s["name"]: s for part in json.loads(page)["sections"] for s in part["sheets"]}
    refusal = opscope("report", "--table", "?").stderr
    for name in re.search(r"one of (.*), not ", refusal)[1].split(", "):
        rows = list(csv.DictReader(report("--table", name).splitlines()))
        expect(all(row["status"] in STATUSES for row in rows), name, "a status")
        if name in JSON_LISTS:
            check_json(name, rows, whole)
        if name == "figures":
            check_figures(rows, whole)
        if name in sheets:
            check_page(name, rows, sheets[name])
            check_for_people(name, sheets[name])
    print("compared", compared)


main()
