from collections import Counter

import pytest
from fuzz.target import case, outcome


@pytest.mark.parametrize("first", range(0, 900, 300))
def test_hostile_files_raise_nothing_but_tensorzip_errors(first, tmp_path):
    outcomes = Counter(outcome(*case(number), tmp_path) for number in range(first, first + 300))
    # Mutants that all fell at the first check would prove nothing.
    assert outcomes["accepted"] > 30 and outcomes["DamagedError"] > 30
