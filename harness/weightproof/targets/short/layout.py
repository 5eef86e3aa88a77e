"""Source laid out for reading: double quotes, comments, and lines that fit."""

import ast
import re
import textwrap
from collections.abc import Iterator

WIDTH = 100
_TOKEN = re.compile(r""""(\\.|[^"\\])*"|'(\\.|[^'\\])*'|[(\[{}\])]|, | for """)


def comment(text: str) -> list[str]:
    """Messages come from the framework, so they must not end the comment, or name an encoding."""
    text = "".join(c if c.isprintable() else " " for c in text)
    text = re.sub(r"coding(?=[:=])", "coding ", text)
    return [f"# {line}" for line in textwrap.wrap(text, WIDTH - 2, break_on_hyphens=False)]


def remark(text: str = "") -> str:
    """A comment or an empty line as a statement, which survives parsing."""
    return f"remark({text!r})"


def laid_out(source: str) -> str:
    """Takes what `ast.unparse` gives, which has a line for each statement."""
    source = re.sub(r"^( *)remark\('(.+)'\)$", r"\1# \2", source, flags=re.MULTILINE)
    source = re.sub(r"^ *remark\(''\)$", "", source, flags=re.MULTILINE)
    source = re.sub(r"^( *[\w., ]+ = | *return )(\(.*\))$", _bare, source, flags=re.MULTILINE)
    source = re.sub(r"\bany\(\((.*)\)\)$", r"any(\1)", source, flags=re.MULTILINE)
    lines = [x if '"' in x or "\\" in x else x.replace("'", '"') for x in source.splitlines()]
    text = "\n".join(part for line in lines for part in _wrapped(line))
    text = re.sub(r"^((def|class) .*\n( .*\n|\n)*)", r"\1\n", text, flags=re.MULTILINE)
    return re.sub(r"\n{3,}", "\n\n", text).replace(":\n\n", ":\n")


def _bare(line: re.Match[str]) -> str:
    """A tuple needs no brackets, unless it has to be wrapped."""
    is_tuple = isinstance(ast.parse(line[2], mode="eval").body, ast.Tuple) and line[2] != "()"
    return line[1] + line[2][1:-1] if is_tuple and len(line[0]) <= WIDTH else line[0]


def _wrapped(line: str) -> Iterator[str]:
    """Break at the last of the outermost commas that fit, and go on under the opening bracket."""
    openings: list[int] = []
    hanging = len(line) - len(line.lstrip()) + 8
    while len(line) > WIDTH:
        commas = []
        for token in _TOKEN.finditer(line):
            if token.end() > WIDTH:
                break
            if token[0] in "([{":
                openings = [*openings, token.end()]
            elif token[0] in ")]}":
                openings = openings[:-1]
            elif openings and token[0] in (", ", " for ") and token.start() > WIDTH // 2:
                commas.append((-len(openings), token.start() + 1, openings))
        if not commas:
            break
        _, end, openings = max(commas)
        yield line[:end].rstrip()
        rest = line[end:].lstrip()
        aligned = openings[-1] < WIDTH // 4 or openings[-1] + len(rest) <= WIDTH
        line = " " * (openings[-1] if aligned else min(hanging, WIDTH // 4)) + rest
    yield line
