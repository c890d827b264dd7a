import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainables import InputError
from trainables.data.splitting import SPLITS, Entry, draw_at_once, draw_in_turn, make_splits

ROWS = st.lists(st.tuples(st.sampled_from(SPLITS), st.integers(0, 40), st.booleans()), min_size=1)


def split(entries, draw, published):
    fractions = {"test": 0.2, "val": 0.1}
    options = {"drawn_by": "item", "published": published, "draw": draw}
    return make_splits(entries, entries, fractions, 0, **options).splits


@pytest.mark.parametrize("draw", [draw_in_turn, draw_at_once])
@given(ROWS)
def test_own_splits_share_nothing_and_published_ones_lose_nothing(draw, rows):
    entries = [Entry("", given, n, str(n), stratum=stratum) for given, n, stratum in rows]
    published = split(entries, draw, True)
    assert sorted(entry for part in published.values() for entry in part) == sorted(entries)
    assert sorted(split(entries[::-1], draw, True)["test"]) == sorted(published["test"])
    try:
        own = split(entries, draw, False)
    except InputError as error:
        assert "items are also in" in str(error)  # A split had nothing but copies.
        return
    contents = [{entry.content for entry in part} for part in own.values()]
    assert sum(map(len, contents)) == len({entry.content for entry in entries})
    assert own["test"] == published["test"]
