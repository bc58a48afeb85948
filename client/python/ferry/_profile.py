"""Where a run's time goes."""

import json
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class KernelProfile:
    """An entry of `kernels` in `ferry profile --json`."""

    name: str
    nodes: list[str]
    ms: float
    flops: int
    bytes: int
    calls: int
    gflops: float
    gb_per_s: float
    ceiling_share: float
    bound: str | None

    def __getitem__(self, field: str) -> Any:
        """A field by its name, as in the JSON."""
        return vars(self)[field]


@dataclass(frozen=True)
class Profile:
    """The fields that `ferry profile --json` prints."""

    model: str
    device: str
    target: str
    threads: int
    runs: int
    total_ms: float
    ceiling: dict[str, Any]
    warnings: list[str]
    kernels: list[KernelProfile]


def read_profile(text: str) -> Profile:
    fields = json.loads(text)
    return Profile(**{**fields, "kernels": [KernelProfile(**each) for each in fields["kernels"]]})
