"""The manual lists every reason in the source, and its links and paths lead somewhere."""

import ast
import re
from collections import defaultdict

import pytest

from tests.support.tools import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCES = [*ROOT.glob("libs/**/*.py"), *ROOT.glob("services/**/*.py")]
CAMEL_CASE = re.compile(r"[A-Z]+[a-z][A-Za-z]*")


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """The fragments that GitHub makes from the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def name_of(node):
    return getattr(node, "id", None) or getattr(node, "attr", "")


def parameters(definition):
    """A function's positional parameters, or a class's fields."""
    if isinstance(definition, ast.ClassDef):
        return [name_of(each.target) for each in definition.body if isinstance(each, ast.AnnAssign)]
    return [each.arg for each in definition.args.args if each.arg != "self"]


def is_sentence(node):
    parts = node.values if isinstance(node, ast.JoinedStr) else [node]
    return any(isinstance(each, ast.Constant) and " " in str(each.value) for each in parts)


def reason_expressions(nodes):
    """Whatever is passed or assigned as a `reason`, or is paired with a message in a tuple."""
    positions = defaultdict(set)
    for node in nodes:
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and "reason" in parameters(node):
            positions[node.name].add(parameters(node).index("reason"))
    for node in nodes:
        match node:
            case ast.Call(func, args):
                yield from (args[at] for at in positions[name_of(func)] if at < len(args))
            case ast.keyword(str(name), value) if name.startswith("reason"):
                yield value
            case ast.Assign([target], value) | ast.AnnAssign(target, value=value):
                if re.search(r"(reasons?|NoticeKind)$", name_of(target), re.IGNORECASE):
                    yield value
            case ast.Tuple([word, message]) if is_sentence(message):
                yield word


def words_in(node, constants):
    """The strings that an expression can evaluate to or, for a `Literal` or a table, lists."""
    match node:
        case ast.Constant(str(word)):
            return {word}
        case ast.Name(name):
            return constants.get(name, set())
        case ast.IfExp(_, body, orelse):
            parts = [body, orelse]
        case ast.BoolOp(values=parts) | ast.Dict(values=parts) | ast.Tuple(parts):
            pass
        case ast.Subscript(ast.Name("Literal"), listed):
            parts = [listed]
        case _:
            parts = []
    return {word for each in parts for word in words_in(each, constants)}


def reasons_in(sources):
    nodes = [node for each in sources for node in ast.walk(ast.parse(each))]
    constants = defaultdict(set)
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], ast.Constant(str(word))) if name.isupper():
                constants[name].add(word)
    words = {word for each in reason_expressions(nodes) for word in words_in(each, constants)}
    return set(filter(CAMEL_CASE.fullmatch, words))


def listed_reasons():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/reasons.md").read_text(), re.MULTILINE)
    return set(re.findall(r"`(\w+)`", "".join(rows)))


def test_a_reason_is_found_however_the_source_spells_it():
    source = """
GONE = "ByConstant"
MoveReason = Literal["InALiteral"]
class Blocker:
    kind: str
    reason: str
def explain(late):
    Blocker("NotAReason", "ByPosition" if late else GONE)
    replace(entry, reason=entry.reason or "ByKeyword")
    return "InAPair", "with its message"
"""
    assert reasons_in([source]) == {
        *("ByConstant", "InALiteral", "ByPosition", "ByKeyword", "InAPair")
    }


def test_every_reason_in_the_source_is_listed():
    assert reasons_in(each.read_text() for each in SOURCES) - listed_reasons() == set()


def test_every_listed_reason_is_in_the_source():
    source = "".join(each.read_text() for each in SOURCES)
    assert [each for each in listed_reasons() if f'"{each}"' not in source] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_every_path_that_a_contributor_is_sent_to_exists(page):
    """A page may shorten a path by leaving out its first folders."""
    folders = ("libs", "services", "tests", "deploy", "docs", ".ci")
    files = [each for folder in folders for each in (ROOT / folder).rglob("*") if each.is_file()]
    tree = "".join(f"/{each.relative_to(ROOT)}\n" for each in files if each.suffix != ".pyc")
    named = re.findall(r"`([\w./-]+(?:/|\.py|\.js)|[\w.-]+/[\w./-]+)`", prose(ROOT / "docs" / page))
    assert named
    endings = {each: "" if each.endswith("/") else "[/\n]" for each in named}
    assert [e for e, end in endings.items() if not re.search(f"/{re.escape(e)}{end}", tree)] == []
