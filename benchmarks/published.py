"""Trained models that people deploy, each with seeded inputs at two sizes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import models
from benchmarks.models import Feeds

GPT2_LAYERS = 6

_FETCH = "benchmarks.fetch"
_EXPORT = "benchmarks.export_dynamo"


@dataclass(frozen=True)
class Model:
    name: str
    # The Python module that makes its ONNX file.
    maker: str
    # Takes one of the sizes as its arguments.
    feeds: Callable[..., Feeds]
    sizes: tuple[tuple[int, ...], ...]
    # How a table shows a size.
    label: str

    def path(self) -> Path:
        """The ONNX file, which is made if it is not cached, or else CalledProcessError."""
        return models.cached(self.name, self.maker)


def _voice(random: np.random.Generator, samples: int, rate: int) -> NDArray[Any]:
    """A vowel: harmonics of a wavering pitch, shaped by formants, in syllables, with some hiss."""
    time = np.arange(samples) / rate
    pitch = random.uniform(110, 220)
    phase = 2 * np.pi * pitch * time + 2 * np.sin(2 * np.pi * 5 * time)
    wave = np.zeros(samples)
    for harmonic in range(1, int(3500 / pitch)):
        gain = sum(1 / (1 + ((harmonic * pitch - peak) / 110) ** 2) for peak in (700, 1200, 2600))
        wave += gain / harmonic * np.sin(harmonic * phase)
    syllables = 0.6 + 0.4 * np.cos(2 * np.pi * 4 * time)
    return 0.4 * syllables * wave / np.abs(wave).max() + random.normal(0, 0.003, samples)


def _print(random: np.random.Generator, height: int, width: int, line: int) -> NDArray[Any]:
    """Lines of dark seven-segment glyphs on paper, as three channels in [-1, 1]."""
    page = np.full((height, width), 0.9)
    tall, wide, pen = line * 6 // 10, line * 3 // 10, max(line // 12, 1)
    for top in range(line // 5, height - tall - pen, 2 * line):
        for left in range(wide, width - 2 * wide, wide + 3 * pen):
            strokes = [(top + i * tall // 2, left, pen, wide + pen) for i in range(3)]
            strokes += [
                (top + i * tall // 2, left + j * wide, tall // 2 + pen, pen)
                for i, j in np.ndindex(2, 2)
            ]
            for y, x, rows, columns in random.permutation(strokes)[:6]:
                page[y : y + rows, x : x + columns] = -0.8
    return np.clip(page + random.normal(0, 0.03, (3, height, width)), -1, 1)


def silero_feeds(batch: int, rate: int) -> Feeds:
    """32 ms of sound after 4 ms of context. Each rate takes its own branch of the model."""
    random = np.random.default_rng([batch, rate])
    sound = [_voice(random, rate * 36 // 1000, rate) for _ in range(batch)]
    return {
        "input": np.array(sound, np.float32),
        "state": random.normal(0, 0.1, (2, batch, 128)).astype(np.float32),
        "sr": np.array(rate, np.int64),
    }


def magika_feeds(batch: int) -> Feeds:
    """The first and last 1,024 bytes of jumbled code. A clear type would saturate the softmax."""
    random = np.random.default_rng(batch)
    words = ["if", "for", "return", "int", "def", "let", *"xyin=+(){}[];:,01#\n\n"]
    files = [" ".join(random.choice(words, 1500)).encode() for _ in range(batch)]
    return {"bytes": np.array([list(file[:1024] + file[-1024:]) for file in files], np.int32)}


def page_feeds(batch: int, height: int, width: int) -> Feeds:
    random = np.random.default_rng([batch, height, width])
    return {"x": np.array([_print(random, height, width, 32) for _ in range(batch)], np.float32)}


def line_feeds(batch: int, width: int) -> Feeds:
    random = np.random.default_rng([batch, width])
    return {"x": np.array([_print(random, 48, width, 48) for _ in range(batch)], np.float32)}


def piper_feeds(phonemes: int) -> Feeds:
    """Letters (14 to 38) between the start and end marks (1, 2), with Piper's padding (0)."""
    ids = np.zeros(2 * phonemes + 3, np.int64)
    ids[::2] = [1, *np.random.default_rng(phonemes).integers(14, 39, phonemes), 2]
    return {
        "input": ids[None],
        "input_lengths": np.array([ids.size], np.int64),
        # Of the noise in the sound, the length, and the noise in the durations.
        "scales": np.array([0, 1, 0], np.float32),
    }


def gpt2_feeds(batch: int, tokens: int, past: int) -> Feeds:
    random = np.random.default_rng([batch, tokens, past])
    feeds: Feeds = {
        "input_ids": random.integers(0, 50257, (batch, tokens)),
        "attention_mask": np.ones((batch, past + tokens), np.int64),
    }
    # All but the first sequence are padded on the left.
    feeds["attention_mask"][1:, : past // 2] = 0
    for layer in range(GPT2_LAYERS):
        for part in ("key", "value"):
            cache = random.normal(0, 0.5, (batch, 12, past, 64))
            feeds[f"past.{layer}.{part}"] = cache.astype(np.float32)
    return feeds


def whisper_encoder_feeds(batch: int) -> Feeds:
    """Log spectra of 30 s, the only length it takes, scaled as Whisper's are but in linear bins."""
    random = np.random.default_rng(batch)
    sound = np.array([_voice(random, 30 * 16000, 16000) for _ in range(batch)])
    spectra = np.fft.rfft(sound.reshape(batch, 3000, 160) * np.hanning(160))[..., :80]
    logs = np.log10(np.abs(spectra) ** 2 + 1e-8).transpose(0, 2, 1)
    return {"input_features": np.ascontiguousarray((logs + 4) / 4, np.float32)}


def whisper_decoder_feeds(batch: int, tokens: int) -> Feeds:
    random = np.random.default_rng([batch, tokens])
    ids = random.integers(0, 50257, (batch, tokens))
    # Start, English, transcribe, no timestamps.
    ids[:, :4] = [50258, 50259, 50359, 50363]
    states = random.standard_normal((batch, 1500, 384), np.float32)
    return {"input_ids": ids, "encoder_hidden_states": states}


def detr_feeds(batch: int, height: int, width: int) -> Feeds:
    """Patches of colour with grain. All but the first image are padded on the right."""
    random = np.random.default_rng([batch, height, width])
    patches = random.standard_normal((batch, 3, height // 80 + 1, width // 80 + 1))
    pixels = patches.repeat(80, 2).repeat(80, 3)[..., :height, :width]
    pixels = pixels + random.normal(0, 0.2, pixels.shape)
    mask = np.ones((batch, height, width), np.int64)
    mask[1:, :, width * 3 // 4 :] = 0
    return {"pixel_values": (pixels * mask[:, None]).astype(np.float32), "pixel_mask": mask}


MODELS = (
    Model("silero_vad", _FETCH, silero_feeds, ((1, 16000), (3, 8000)), "{} at {} Hz"),
    Model("magika", _FETCH, magika_feeds, ((1,), (5,)), "{}x2048"),
    Model("rapidocr_det", _FETCH, page_feeds, ((1, 480, 640), (2, 224, 352)), "{}x{}x{}"),
    Model("rapidocr_rec", _FETCH, line_feeds, ((1, 320), (3, 457)), "{}x48x{}"),
    Model("piper", _FETCH, piper_feeds, ((11,), (37,)), "{} phonemes"),
    Model("distilgpt2", _EXPORT, gpt2_feeds, ((1, 1, 63), (2, 17, 5)), "{}x{} after {}"),
    Model("whisper_encoder", _EXPORT, whisper_encoder_feeds, ((1,), (2,)), "{}x30 s"),
    Model("whisper_decoder", _EXPORT, whisper_decoder_feeds, ((1, 4), (2, 23)), "{}x{} tokens"),
    Model("detr", _EXPORT, detr_feeds, ((1, 480, 640), (2, 227, 301)), "{}x{}x{}"),
)
