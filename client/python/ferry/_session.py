"""Running and timing a model on a device."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ferry import _arguments, _native
from ferry._error import Error
from ferry._module import Model, open_model

Feeds = Mapping[str, ArrayLike]


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output of a model. A symbolic dimension is a string."""

    name: str
    shape: list[int | str]
    dtype: np.dtype[Any]

    @property
    def type(self) -> str:
        """As ONNX Runtime spells it: "tensor(float)", "tensor(int64)"."""
        name = self.dtype.name
        return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(name, name) })"


@dataclass(frozen=True)
class BenchResult:
    """The fields of an entry that `ferry bench --json` prints."""

    model: str
    device: str
    target: str
    threads: int
    precision: str
    shapes: dict[str, list[int]]
    error: None
    samples_ms: list[float]
    end_to_end_ms: float
    median_ms: float
    ci95_ms: list[float]
    min_ms: float
    p90_ms: float
    p99_ms: float
    load_ms: float
    first_run_ms: float
    peak_memory_bytes: int
    uploaded_bytes: int
    warnings: list[str]


class Session:
    """A model compiled for a device and loaded there. Several threads may share one.

    Args:
        model: the path or the bytes of an ONNX model, a .fg graph or a .ferry module; or a Module.
        device: an id, a kind, an agent's name, or labels.
        server: an agent's "HOST:PORT", or "ssh://USER@BOARD". None takes $FERRY_SERVER; without
            one, or with "", the model runs in this process.
        threads: how many the device uses; None is one for each of its cores.
        dims: sizes for symbolic dimensions. The session takes any size for the others.
        token: must be None, as agents have no authentication.
        timeout: the limit on one execution, in seconds.
        queue_timeout: the limit on waiting for a busy device, in seconds.
    """

    def __init__(
        self,
        model: Model,
        device: str = "cpu",
        server: str | None = None,
        threads: int | None = None,
        dims: Mapping[str, int] | None = None,
        token: str | None = None,
        *,
        precision: str = "fp32",
        timeout: float | None = None,
        queue_timeout: float | None = None,
    ) -> None:
        if token is not None:
            raise Error("this version cannot send a token; leave it out", "UNIMPLEMENTED")
        self._session = _native.Session.open(
            device=_arguments.text("device", device),
            server=None if server is None else _arguments.text("server", server),
            threads=0 if threads is None else _arguments.whole("threads", threads, 1),
            dims=_arguments.dims(dims),
            precision=_arguments.text("precision", precision),
            timeout=_arguments.seconds("timeout", timeout),
            queue_timeout=_arguments.seconds("queue_timeout", queue_timeout),
            model=open_model(model),
        )
        self._model_name = os.fsdecode(model) if isinstance(model, str | os.PathLike) else ""
        self._output_index = {output.name: i for i, output in enumerate(self.get_outputs())}

    @property
    def device(self) -> str:
        """The id of the device that runs the model."""
        return self._session.device()

    def get_inputs(self) -> list[TensorInfo]:
        return _tensor_infos(self._session.inputs())

    def get_outputs(self) -> list[TensorInfo]:
        return _tensor_infos(self._session.outputs())

    def run(self, output_names: Sequence[str] | None, input_feed: Feeds) -> list[NDArray[Any]]:
        """Runs the model once. Returns the outputs named or, with None or [], all in order."""
        names = [] if output_names is None else _arguments.texts("output_names", output_names)
        for name in names:
            if name not in self._output_index:
                known = ", ".join(f'"{output}"' for output in self._output_index)
                raise Error(f'the model has no output "{name}"; its outputs are: {known}')
        outputs = self._session.run(self._arrays(input_feed))
        return [outputs[self._output_index[name]] for name in names] if names else outputs

    def bench(self, feeds: Feeds | None = None, *, runs: int | None = None) -> BenchResult:
        """Times the model: `runs` times, or until the median is sure. Makes up absent inputs."""
        report = self._session.bench(
            self._arrays({} if feeds is None else feeds),
            0 if runs is None else _arguments.whole("runs", runs, 1),
            self._model_name,
        )
        return BenchResult(**json.loads(report)["results"][0])

    def _arrays(self, feeds: Feeds) -> dict[str, NDArray[Any]]:
        if not isinstance(feeds, Mapping):
            _arguments.refuse("the feeds", "a dict from input names to arrays", feeds)
        return {
            _arguments.text("an input's name", name): self._dense(name, value)
            for name, value in feeds.items()
        }

    def _dense(self, name: str, value: ArrayLike) -> NDArray[Any]:
        """The array in C order and this machine's byte order. It copies only if it has to."""
        try:
            array = np.asarray(value, order="C")
        except (TypeError, ValueError, RuntimeError) as error:
            raise Error(f'input "{name}" is not an array: {error}') from error
        if array.dtype.kind not in "biuf" or array.itemsize > 8:
            expected = {info.name: info.dtype.name for info in self.get_inputs()}
            raise Error(
                f'input "{name}" must be {expected.get(name, "numeric")}, but it is {array.dtype}'
            )
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _tensor_infos(ports: list[tuple[str, list[int | str], str]]) -> list[TensorInfo]:
    return [TensorInfo(name, shape, np.dtype(dtype)) for name, shape, dtype in ports]
