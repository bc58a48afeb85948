"""Makes one model's ONNX file: python -m benchmarks.export NAME PATH."""

import shutil
import sys
import warnings
from typing import Any

import huggingface_hub
import timm
import torch
import torchvision
import transformers

from benchmarks import models

_OPSET = 17
_CALIBRATION_SEEDS = range(100, 108)


class _Encoder(torch.nn.Module):
    """A BERT of MiniLM-L6's size, with its inputs and its output."""

    def __init__(self) -> None:
        super().__init__()
        config = transformers.BertConfig(
            vocab_size=models.VOCABULARY,
            hidden_size=384,
            num_hidden_layers=6,
            num_attention_heads=12,
            intermediate_size=1536,
        )
        self.bert = transformers.BertModel(config, add_pooling_layer=False)
        self.bert.set_attn_implementation("eager")

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> torch.Tensor:
        return self.bert(input_ids=ids, attention_mask=mask, token_type_ids=types)[0]


def _randomise(network: torch.nn.Module) -> torch.nn.Module:
    """Gives every parameter an effect on the output.

    A fresh network has biases of 0 and scales of 1 or 0, and its attention is almost uniform, so
    it would give the right answer with any of them mishandled.
    """
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d | torch.nn.LayerNorm):
            layer.weight.uniform_(0.5, 1.5)
        elif isinstance(layer, torch.nn.Linear):
            layer.weight.normal_(std=layer.in_features**-0.5)
        if isinstance(scale := getattr(layer, "layer_scale", None), torch.Tensor):
            scale.uniform_(0.1, 0.3)
        if isinstance(bias := getattr(layer, "bias", None), torch.Tensor):
            bias.normal_(std=0.2)
    return network.eval()


def _calibrate(network: torch.nn.Module) -> torch.nn.Module:
    """Sets batch-norm statistics, without which activations vanish or explode with depth."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.train()
    images = [models.image_feeds(seed)["input"] for seed in _CALIBRATION_SEEDS]
    network(torch.cat([torch.from_numpy(image) for image in images]))
    return network.eval()


def export(network: torch.nn.Module, feeds: models.Feeds, path: str, **options: Any) -> None:
    # The newer exporter cannot write an opset as old as this one.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            tuple(torch.from_numpy(array) for array in feeds.values()),
            path,
            input_names=list(feeds),
            output_names=["output"],
            opset_version=_OPSET,
            dynamo=False,
            **options,
        )


def _image_network(name: str) -> torch.nn.Module:
    if name == "resnet18_trained":
        return timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    if name == "vit_small":
        return _randomise(timm.create_model("vit_small_patch16_224"))
    return _calibrate(_randomise(torchvision.models.get_model(name)))


def make_network(name: str) -> torch.nn.Module:
    torch.manual_seed(0)
    return _randomise(_Encoder()) if name == "minilm" else _image_network(name)


def make(name: str, path: str) -> None:
    if name == "minilm_trained":
        source = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        shutil.copyfile(source, path)
    elif name == "minilm":
        # Traced with padding, so that the graph keeps the mask.
        feeds = models.text_feeds([16, 9])
        axes = {tensor: {0: "batch", 1: "sequence"} for tensor in [*feeds, "output"]}
        export(make_network(name), feeds, path, dynamic_axes=axes)
    else:
        export(make_network(name), models.image_feeds(seed=0), path)


if __name__ == "__main__":
    with torch.no_grad():
        make(*sys.argv[1:])
