import pytest

from tests.models.life import Life


@pytest.mark.parametrize("seed", range(2))
def test_models_match_the_reference_through_faults(tmp_path, seed):
    life = Life(tmp_path, seed)
    for _ in range(20):
        life.step(life.with_fault)
    assert life.kills


@pytest.mark.posix
def test_models_match_the_reference_through_kills(tmp_path):
    life = Life(tmp_path, 2)
    for _ in range(6):
        life.step(life.with_kill)
    assert life.kills
