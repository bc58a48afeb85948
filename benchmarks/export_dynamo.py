"""Exports one trained model with its sizes open: python -m benchmarks.export_dynamo NAME PATH.

It uses PyTorch's current exporter, at that exporter's own opset.
"""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from benchmarks import published
from benchmarks.models import Feeds

_WHISPER = "openai/whisper-tiny"


class _Gpt2(torch.nn.Module):
    """With its key-value cache as plain tensors, in and out."""

    def __init__(self) -> None:
        super().__init__()
        self.gpt2 = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")

    def forward(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        ids, mask, *past = inputs
        cache: Any = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.gpt2(input_ids=ids, attention_mask=mask, past_key_values=cache).logits
        return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]


class _WhisperEncoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = transformers.WhisperModel.from_pretrained(_WHISPER).encoder

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.encoder(*inputs).last_hidden_state


class _WhisperDecoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        whisper = transformers.WhisperForConditionalGeneration.from_pretrained(_WHISPER)
        self.decoder, self.head = whisper.model.decoder, whisper.proj_out

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        ids, states = inputs
        decoded = self.decoder(input_ids=ids, encoder_hidden_states=states, use_cache=False)
        return self.head(decoded.last_hidden_state)


class _Detr(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.detr = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        pixels, mask = inputs
        found = self.detr(pixel_values=pixels, pixel_mask=mask)
        return found.logits, found.pred_boxes


def _export(
    network: torch.nn.Module,
    feeds: Feeds,
    axes: Sequence[dict[int, str]],
    outputs: Sequence[str],
    path: str,
) -> None:
    """The open sizes must be above 1 in the feeds, and differ, or the exporter fixes them."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            tuple(torch.from_numpy(array) for array in feeds.values()),
            path,
            input_names=list(feeds),
            output_names=outputs,
            dynamic_shapes=(tuple(axes),),
            dynamo=True,
            external_data=False,
        )


def make(name: str, path: str) -> None:
    if name == "distilgpt2":
        feeds = published.gpt2_feeds(2, 3, 7)
        present = [past.replace("past", "present") for past in list(feeds)[2:]]
        axes = [{0: "batch", 1: "tokens"}, {0: "batch", 1: "total"}]
        axes += [{0: "batch", 2: "past"} for _ in present]
        _export(_Gpt2(), feeds, axes, ["logits", *present], path)
    elif name == "whisper_encoder":
        feeds = published.whisper_encoder_feeds(2)
        _export(_WhisperEncoder(), feeds, [{0: "batch"}], ["last_hidden_state"], path)
    elif name == "whisper_decoder":
        axes = [{0: "batch", 1: "tokens"}, {0: "batch"}]
        _export(_WhisperDecoder(), published.whisper_decoder_feeds(2, 5), axes, ["logits"], path)
    elif name == "detr":
        axes = [{0: "batch", 2: "height", 3: "width"}, {0: "batch", 1: "height", 2: "width"}]
        _export(_Detr(), published.detr_feeds(2, 160, 224), axes, ["logits", "boxes"], path)
    else:
        sys.exit(f'error: no model is called "{name}"')


if __name__ == "__main__":
    with torch.no_grad():
        make(*sys.argv[1:])
