"""perfstatctl eval."""
import json

import pytest


@pytest.mark.parametrize(
    "arguments, value",
    [
        (["1 + 2 * 3"], 7),
        (["instructions / cycles", "instructions=3", "cycles=2"], 1.5),
        (["a if b > 1 else d_ratio(a, 0)", "a=5", "b=0"], 0),
    ],
)
def test_a_formula_is_evaluated(build, arguments, value):
    assert json.loads(build.run("perfstatctl", "eval", "--json", *arguments).stdout)["value"] == value


@pytest.mark.parametrize(
    "formula, column",
    [("a >= b", 4), ("!a", 1), ("a + $b", 5), ("a + * b", 5), ("(a + b", 7), ("1 + #smt_onn", 5), ("2 * 1e999", 5)],
)
def test_a_mistake_gets_its_column_and_a_caret(build, formula, column):
    error = build.run("perfstatctl", "eval", formula, status=2).stderr
    *_, echoed, caret = error.splitlines()
    assert f"column {column}:" in error
    assert caret.index("^") == echoed.index(formula) + column - 1


def test_batch_answers_each_line_and_carries_on_after_an_error(build):
    lines = [
        {"expr": "a if #smt_on else b", "literals": {"#smt_on": 0}, "values": {"a": 1, "b": 2}},
        {"expr": "(" * 50_000},
        {"expr": "a / 0", "values": {"a": 1}},
    ]
    output = build.run("perfstatctl", "eval", "--batch", input="".join(json.dumps(line) + "\n" for line in lines))
    answers = [json.loads(line) for line in output.stdout.splitlines()]
    assert [(answer["ids"], answer["value"]) for answer in answers] == [(["b"], 2), ([], "error"), ([], "nan")]
