"""A tidied script is shorter, and prints what it printed before."""

import ast

import pytest

from weightproof.targets.short.tidying import tidy

START = "from types import SimpleNamespace\n"
CASES = {
    "a function that is called once": (
        "def twice(n, loud=False):\n    if loud:\n        print(0)\n    return 2 * n\n"
        "print(twice(4))",
        "print(2 * 4)",
    ),
    "a namespace that is used for its attributes": (
        "run = SimpleNamespace(model=[1])\nrun.steps = 0\nrun.model.append(2)\nprint(run.model)",
        "model = [1]\nmodel.append(2)\nprint(model)",
    ),
    "a namespace that is used whole stays": ("run = SimpleNamespace(model=1)\nprint(run, run)",)
    * 2,
    "a value is not moved past a call": ("a = print(1)\nprint(print(2), a)",) * 2,
    "a value is not moved into a loop": ("a = print(1)\nprint([a for _ in 'xy'])",) * 2,
    "a function's variable does not overwrite the script's": (
        "def f():\n    x = [2]\n    print(x, x)\nx = [1]\nf()\nprint(x, x)",
    )
    * 2,
    "a function that may return early stays": (
        "def f(n):\n    if n:\n        return\n    print(n)\nf(1)",
    )
    * 2,
    "a variable that a function reads stays": ("def f():\n    print(a)\na = 1\nf()\nf()",) * 2,
}


@pytest.mark.parametrize(("source", "expected"), CASES.values(), ids=CASES)
def test_tidying(source, expected, capsys):
    tidy(tree := ast.parse(source))
    assert ast.unparse(tree) == ast.unparse(ast.parse(expected))
    printed = []
    for text in (source, expected):
        exec(START + text, {})
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]
