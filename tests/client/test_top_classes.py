"""`ferry run --top` and `--labels`."""

from pathlib import Path

import numpy as np
import pytest

from tests.client import models

SCORES = np.array([[0.25, np.nan, 3, 0.25]], "f4")


@pytest.fixture
def top(cli):
    """The lines between the summary of the outputs and the device; or with a status, the error."""

    def call(flags, status=0, **arrays):
        arrays = arrays or {"x": SCORES}
        np.savez("in.npz", **arrays)
        model = models.save(models.copies(arrays, "_out"))
        result = cli("run", model, "-i", "in.npz", *flags.split(), status=status)
        lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
        return result.stderr if status else lines[len(arrays) : -1]

    return call


def test_top_puts_ties_in_order_and_nan_last(top):
    assert top("--top 2") == ["top of x_out", "2 3", "0 0.25"]
    assert top("--top 9")[3:] == ["3 0.25", "1 nan"]


def test_top_takes_each_row_of_scores_that_end_in_axes_of_one(top):
    scores = np.array([[1, 7, 2], [9, 0, 3]], "u1").reshape(2, 3, 1, 1)
    assert top("--top 1", x=scores) == ["top of x_out[0]", "1 7", "top of x_out[1]", "0 9"]
    assert top("--top 1", x=np.zeros((35, 2)))[-1] == "and 3 more rows"
    assert top("--top 1", x=np.zeros((2, 0))) == []


@pytest.mark.parametrize(
    "text",
    [
        "tench\n\ncafé, bar\nshark",
        "\ufefftench\r\n\r\n café, bar \r\nshark\r\n\r\n",
        "tench\r\rcafé, bar\rshark\r",
        '\ufeff["tench", "", "caf\\u00e9, bar", "shark"]',
        '{"2": ["n3", "café, bar"], "0": ["n1", "tench"], "1": ["n2", ""], "3": ["n4", "shark"]}',
        '{"size": 7, "id2label": {"0": "tench", "1": "", "2": "café, bar", "3": "shark"}}',
    ],
)
def test_labels_as_people_save_them_name_the_output_that_they_fit(top, text):
    Path("labels").write_bytes(text.encode())
    lines = top("--labels labels", features=models.random(1, 9), x=SCORES)
    assert lines == ["top of x_out", "2 3 café, bar", "0 0.25 tench", "3 0.25 shark", "1 nan"]


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("l.txt", b"background\na\nb\nc\nd\n", 'labels for 5 classes, but output "x_out" has 4'),
        ("l.txt", b"\n", "l.txt holds no labels"),
        ("l.txt", "a\nb\nc\nd".encode("utf-16"), "l.txt: it is not UTF-8"),
        ("l.json", b'{"1": "a", "2": "b"}', "l.json: it has no name for class 0"),
        ("l.json", b'["a",\n"b",\n"c",\n"d"', "not a valid JSON"),
    ],
)
def test_labels_that_would_mislead_are_refused(top, name, contents, message):
    Path(name).write_bytes(contents)
    assert message in top(f"--labels {name}", status=2)
