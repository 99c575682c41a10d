"""Each record of a format names code that is there."""

import pytest

from xpool.formats.writer import FileWriter, StoreWriter
from xpool.schema.formats import FORMATS, WRITTEN, load


@pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)
def test_a_record_and_its_code_agree(format):
    for function in filter(None, [*format.readers.values(), format.additions]):
        assert callable(load(function))
    writers = [load(name) for name in (format.writer, format.pyramid_writer) if name]
    assert bool(writers) == (format.name in WRITTEN)
    for writer in writers:
        assert issubclass(writer, FileWriter if format.is_one_file else StoreWriter)
