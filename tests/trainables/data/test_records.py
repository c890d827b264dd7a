import pytest

from trainables import InputError
from trainables.data.records import read_records


def test_keys_that_differ_only_in_case_must_agree(tmp_path):
    file = tmp_path / "rows.jsonl"
    file.write_text('{"text": "a", "Label": 1, "label": 1}')
    assert read_records(file, "text") == [{"text": "a", "label": 1}]
    file.write_text('{"text": "a", "Label": 1, "label": 2}')
    with pytest.raises(InputError, match="two columns named 'label'"):
        read_records(file, "text")
