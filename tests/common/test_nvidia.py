import pytest

from birt_engine.common.nvidia import why_unsupported

CUDA_12_6 = "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90"


@pytest.mark.parametrize(
    ("capability", "built", "advice"),
    [
        ((8, 9), CUDA_12_6, None),
        ((12, 0), CUDA_12_6, "only up to 9.0. Install torch and torchvision for a newer CUDA"),
        ((12, 0), f"{CUDA_12_6} compute_90", None),
        ((12, 0), "sm_90a compute_90a", "a newer CUDA"),
        ((11, 0), "sm_90 sm_100 sm_120 compute_120", "another CUDA"),
        ((3, 7), CUDA_12_6, "needs 5.0 or more. Install torch and torchvision for an older CUDA"),
        ((9, 4), "gfx90a gfx942", None),
    ],
)
def test_a_card_needs_code_that_was_built_for_it(capability, built, advice):
    reason = why_unsupported(capability, built.split())
    assert advice in reason if advice else reason is None
