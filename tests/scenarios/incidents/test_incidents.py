"""The verdicts of perfstatctl why on the real kernel, each proved by removing the cause."""
import pytest
from harness.incidents import INCIDENTS, check

pytestmark = pytest.mark.incident


@pytest.mark.parametrize("name", INCIDENTS)
def test_removing_the_cause_helps(scene, name):
    print(check(name, scene))
