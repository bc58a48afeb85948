"""llvm-mca's verdict is the same on every machine, so unlike a time it can be a test."""

import pytest

from benchmarks import inner_loops


@pytest.mark.parametrize("core", ["cortex-a72", "neoverse-n1"])
@pytest.mark.parametrize("kernel", inner_loops.KERNELS)
def test_an_inner_loop_is_near_the_peak_and_never_spills(kernel, core):
    assert inner_loops.check(kernel, core)
