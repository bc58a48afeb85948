"""Running and timing a model on a device."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ferry import _arguments, _native
from ferry._error import Error
from ferry._module import Model, open_model
from ferry._profile import Profile, read_profile
from ferry._quantize import Samples, at_precision

Feeds = Mapping[str, ArrayLike]


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output of a model. A symbolic dimension is a string."""

    name: str
    shape: list[int | str]
    dtype: np.dtype[Any]
    has_default: bool = False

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
    queue_ms: float
    upload_ms: float
    sample_count: int
    mode: str
    rate_hz: float | None
    duration_s: float | None
    check: str
    offline: bool
    failure: None
    temperature_c: float | None
    clock_mhz: float | None
    conditions: list[dict[str, float | None]]
    module_hash: str
    compiler_version: str
    agent_version: str
    comparison: None
    baseline: None


class Session:
    """A model compiled for a device and loaded there. Several threads may share one.

    Args:
        model: the path or the bytes of an ONNX model, a .fg graph or a .ferry module; or a Graph or
            a Module.
        device: an id, a kind, an agent's name, or labels.
        server: a hub's or an agent's "HOST:PORT", or "ssh://USER@BOARD". None takes $FERRY_SERVER;
            without one, or with "", the model runs in this process.
        threads: how many the device uses; None is one for each of its cores.
        dims: sizes for symbolic dimensions. The session takes any size for the others.
        token: the secret to show the server. None takes $FERRY_TOKEN.
        tls_ca: the file of the authority to trust, which turns TLS on. None takes $FERRY_TLS_CA.
        tls_cert, tls_key: files for mutual TLS. None takes $FERRY_TLS_CERT and $FERRY_TLS_KEY.
        precision: "fp32", "fp16" or "int8".
        calibrate, keep_float, max_error: for "int8", the samples and the options of `quantize`.
        timeout: the limit on one execution, in seconds.
        queue_timeout: the limit on waiting for a busy device, in seconds.
        state: from the names of inputs to those of the outputs that feed them in the next run.
            Their values stay on the device. Each starts as its input's default, or as zeros.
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
        calibrate: Samples | None = None,
        keep_float: str | Sequence[str] = (),
        max_error: float | None = None,
        timeout: float | None = None,
        queue_timeout: float | None = None,
        state: Mapping[str, str] | None = None,
        tls_ca: str | os.PathLike[str] | None = None,
        tls_cert: str | os.PathLike[str] | None = None,
        tls_key: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(state, Mapping | None):
            _arguments.refuse("state", "a dict from input names to output names", state)
        if not isinstance(token, str | None):
            # Its value is kept out of the error.
            raise Error("token must be a str", "INVALID_ARGUMENT")
        files = {"tls_cert": tls_cert, "tls_key": tls_key, "tls_ca": tls_ca}
        sizes = _arguments.dims(dims)
        precision = _arguments.text("precision", precision)
        self._session = _native.Session.open(
            device=_arguments.text("device", device),
            server=None if server is None else _arguments.text("server", server),
            threads=0 if threads is None else _arguments.whole("threads", threads, 1),
            dims=sizes,
            precision=precision,
            timeout=_arguments.seconds("timeout", timeout),
            queue_timeout=_arguments.seconds("queue_timeout", queue_timeout),
            state={
                _arguments.text("an input's name", name): _arguments.text(
                    "an output's name", output
                )
                for name, output in (state or {}).items()
            },
            token=_arguments.text("token", token or ""),
            tls=[
                _arguments.text(
                    name, os.fspath(file) if isinstance(file, os.PathLike) else file or ""
                )
                for name, file in files.items()
            ],
            title=Path(model).name if isinstance(model, str | os.PathLike) else "",
            model=at_precision(
                open_model(model), precision, sizes, calibrate, keep_float, max_error
            ),
        )
        self._model_name = os.fsdecode(model) if isinstance(model, str | os.PathLike) else ""
        self._state_names = list(state or ())
        self._types = {info.name: info.dtype.name for info in self.get_inputs()}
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
        """Runs the model once. Returns the outputs named or, with None or [], all in order.

        State leaves the device only if its output is returned. A feed for a state sets it.
        """
        names = [] if output_names is None else _arguments.texts("output_names", output_names)
        for name in names:
            if name not in self._output_index:
                known = ", ".join(f'"{output}"' for output in self._output_index)
                raise Error(f'the model has no output "{name}"; its outputs are: {known}')
        outputs = self._session.run(self._arrays(input_feed), names or list(self._output_index))
        return [outputs[self._output_index[name]] for name in names] if names else outputs

    def bench(
        self,
        feeds: Feeds | None = None,
        *,
        runs: int | None = None,
        duration: float | None = None,
        rate: float | None = None,
        label: str | None = None,
        name: str | None = None,
    ) -> BenchResult:
        """Times the model, and makes up absent inputs. A hub records the result.

        Args:
            runs, duration: a count of samples, or seconds of them. With neither, it samples until
                the median is sure.
            rate: how many runs start each second; None is back to back.
            label: what the hub records it under, which makes it that label's baseline.
            name: what the result calls the model. None takes the model's path, if it has one.
        """
        report = self._session.bench(
            self._arrays({} if feeds is None else feeds),
            0 if runs is None else _arguments.whole("runs", runs, 1),
            0 if rate is None else _arguments.positive("rate", rate),
            0 if duration is None else _arguments.seconds("duration", duration),
            self._model_name if name is None else _arguments.text("name", name),
            "" if label is None else _arguments.text("label", label),
        )
        return BenchResult(**json.loads(report)["results"][0])

    def profile(self, feeds: Feeds | None = None, *, runs: int | None = None) -> Profile:
        """Times each kernel over so many runs, or else for 2 s, and makes up absent inputs."""
        arrays = self._arrays({} if feeds is None else feeds)
        count = 0 if runs is None else _arguments.whole("runs", runs, 1)
        return read_profile(self._session.profile(arrays, count, self._model_name))

    def reset(self) -> None:
        """Returns all the state to its first values."""
        self._session.reset()

    def get_state(self, name: str | None = None) -> Any:
        """The value of the state of one input; or with no name, a dict of them all."""
        if name is None:
            return {each: self.get_state(each) for each in self._state_names}
        return self._session.get_state(_arguments.text("name", name))

    def set_state(self, name: str | Feeds, value: ArrayLike | None = None) -> None:
        """Sets the state of one input, or given a dict, of several."""
        if isinstance(name, str) and value is None:
            raise Error(f'set_state needs a value for "{name}"')
        values: Any = {name: value} if isinstance(name, str) else name
        self._session.set_state(self._arrays(values))

    def _arrays(self, feeds: Feeds) -> dict[str, NDArray[Any]]:
        if not isinstance(feeds, Mapping):
            _arguments.refuse("the feeds", "a dict from input names to arrays", feeds)
        return {
            _arguments.text("an input's name", name): _arguments.array(
                f'input "{name}"', value, self._types.get(name, "numeric")
            )
            for name, value in feeds.items()
        }


def _tensor_infos(ports: list[tuple[str, list[int | str], str, bool]]) -> list[TensorInfo]:
    return [TensorInfo(name, shape, np.dtype(dtype), rest) for name, shape, dtype, rest in ports]
