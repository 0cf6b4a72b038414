"""The metric language gives the ids and values that perf's own parser gives."""
import json
import math

import pytest

ANSWER_KEYS = "ids", "value", "quirk"


def agrees(row, answer):
    expected, value = row["value"], answer["value"]
    if sorted(answer.get("ids", [])) != sorted(row.get("ids", [])):
        return False
    if isinstance(expected, str) or isinstance(value, str):  # "nan", "inf", "-inf" or "error"
        return value == expected
    return math.isclose(value, expected, rel_tol=1e-12)


@pytest.mark.parametrize("name", ["corpus", "edge"])
def test_ids_and_values_are_perfs(build, reference, name):
    rows = reference(f"expr/{name}.jsonl")
    questions = [{key: value for key, value in row.items() if key not in ANSWER_KEYS} for row in rows]
    result = build.run("perfstatctl", "eval", "--batch", input="".join(json.dumps(q) + "\n" for q in questions))
    answers = [json.loads(line) for line in result.stdout.splitlines()]

    # A quirk records a bug of perf's. It has to get an answer, but not the same one.
    assert len(answers) == len(rows)
    compared = [(row, answer) for row, answer in zip(rows, answers) if "quirk" not in row]
    wrong = [f"{json.dumps(row)}\n    gave {json.dumps(answer)}" for row, answer in compared if not agrees(row, answer)]
    print(f"{name}: {len(compared) - len(wrong)} of {len(compared)} agree; {len(rows) - len(compared)} quirks answered")
    assert compared
    if wrong:
        pytest.fail(f"{len(wrong)} lines differ, among them:\n" + "\n".join(wrong[:20]), pytrace=False)
