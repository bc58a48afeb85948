import pytest

from tests.compatibility import surface


@pytest.mark.parametrize("part", surface.PARTS)
def test_all_that_was_promised_is_still_there(lab, part):
    today, promised = set(surface.PARTS[part](lab)), surface.promised(part)
    assert promised - today == set(), "programs that were written against these would break"
    # Which fields are null differs from one machine to another.
    if part != "json_and_routes":
        assert today - promised == set(), "run `python -m tests.compatibility.surface`"
