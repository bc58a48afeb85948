"""Makes a model's int8 file with ONNX Runtime's own quantiser.

Run it as `python -m benchmarks.quantise NAME PATH`. NAME is MODEL.FORM.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from benchmarks import models

STATIC_FORMS = {"qdq": QuantFormat.QDQ, "operators": QuantFormat.QOperator}


class Samples(quantization.CalibrationDataReader):
    def __init__(self, model: models.Model) -> None:
        self._feeds: Iterator[models.Feeds] = (
            models.text_feeds([100 + seed]) if model.takes_text else models.image_feeds(seed)
            for seed in range(4)
        )

    def get_next(self) -> models.Feeds | None:
        return next(self._feeds, None)


def quantise(model: models.Model, form: str, path: Path) -> None:
    """With unsigned activations and signed weights, which ONNX Runtime runs fastest on x86."""
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder, "prepared.onnx")
        quantization.quant_pre_process(model.path(), prepared, skip_symbolic_shape=True)
        if form == "dynamic":
            quantization.quantize_dynamic(prepared, path, weight_type=QuantType.QInt8)
            return
        quantization.quantize_static(
            prepared,
            path,
            Samples(model),
            STATIC_FORMS[form],
            per_channel=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
        )


if __name__ == "__main__":
    name, _, chosen = sys.argv[1].partition(".")
    found = next(model for model in models.TIMED + models.OTHERS if model.name == name)
    quantise(found, chosen, Path(sys.argv[2]))
