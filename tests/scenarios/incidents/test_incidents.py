"""The verdicts of perfstatctl why on the real kernel, each proved by removing the cause."""
import pytest
from harness.incidents import INCIDENTS, ONLY_IN_GUESTS, check

pytestmark = pytest.mark.incident


@pytest.mark.parametrize("name", [name for name in INCIDENTS if name not in ONLY_IN_GUESTS])
def test_removing_the_cause_helps(scene, name):
    print(check(name, scene))


def test_a_few_slow_faults_are_not_taken_for_system_calls(scene):
    scene.run("service", "1 hugefault done")
    answer = scene.ask("service")
    assert answer["kernel"] > 0.9
    assert answer.get("storm") in (None, "faults")
