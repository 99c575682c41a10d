"""How messages lie in real GRIB files, and in damaged ones."""

import numpy as np
import pytest

from tests.formats.grib_files import (
    cfgribs,
    joined,
    lat_lon,
    message,
    noise,
    ours,
    sections,
    write,
)
from xpool_kernels import PoolingError

editions = pytest.mark.parametrize("edition", [1, 2])
BULLETIN = b"****0000077770****\n\x01\r\r\n123\r\r\nHTXA50 KWBC 010000\r\r\n"


@editions
@pytest.mark.parametrize(
    "gap", [BULLETIN, bytes(3), bytes(125), bytes(2044), bytes(70_000)], ids=len
)
def test_bulletin_headers_and_padding(tmp_path, edition, gap):
    messages = [message(noise(n), edition=edition, step=n) for n in range(3)]
    expected = cfgribs(write(tmp_path, *messages)).t
    np.testing.assert_array_equal(ours(write(tmp_path, gap, gap.join(messages), gap)).t, expected)


def test_both_editions_in_one_file(tmp_path):
    old = message(edition=1, paramId=130, grid=lat_lon(west=-10, east=-3))
    new = message(noise(1), step=6, grid=lat_lon(west=350, east=357))
    t = ours(write(tmp_path, old, new)).t
    np.testing.assert_allclose(t, [noise(), noise(1)], atol=1e-3)
    assert t.longitude[0] == -10


@pytest.mark.parametrize("rows", [1100, 2200])
def test_large_messages_of_grib_1(tmp_path, rows):
    """From 8 MiB the length's first bit is set, and from 16 MiB it no longer fits."""
    values, grid = np.resize(noise(), (rows, 2000)), {"Nj": rows, "Ni": 2000}
    large = message(values, edition=1, grid=grid, bitsPerValue=32, paramId=167)
    path = write(tmp_path, large, message(edition=1, paramId=151))
    np.testing.assert_allclose(ours(path, variables=["t2m"]).t2m[-1], values[-1], rtol=1e-6)
    assert ours(path, variables=["msl"]).msl.shape == (6, 8)


def test_a_message_with_two_fields_and_one_bitmap(tmp_path):
    u, v = (np.where(noise(2) > 287, np.nan, noise(n)) for n in (0, 1))
    first, second = message(u, paramId=131), sections(message(v, paramId=132))
    earlier_bitmap = b"\0\0\0\6\6\xfe"
    both = joined(first, *sections(first).values(), second[4], second[5], earlier_bitmap, second[7])
    dataset = ours(write(tmp_path, both))
    np.testing.assert_allclose([dataset.u, dataset.v], [u, v], atol=1e-3)


@editions
@pytest.mark.parametrize("kept", [4, 6, 12, 50, -30, -1])
def test_a_truncated_last_message(tmp_path, edition, kept):
    whole = message(edition=edition)
    with pytest.raises(PoolingError, match=f"message at byte {len(whole)} is truncated"):
        ours(write(tmp_path, whole, whole[:kept]))


@editions
def test_a_message_without_its_start_is_not_taken_for_padding(tmp_path, edition):
    first, second, third = (message(edition=edition, step=n) for n in range(3))
    with pytest.raises(PoolingError, match=f"message at byte {len(first)} is truncated or damaged"):
        ours(write(tmp_path, first, bytes(20), second[20:], third))


@pytest.mark.parametrize("packing", ["simple", "jpeg", "complex"])
def test_damaged_data_fails_only_when_it_is_read(tmp_path, capfd, packing):
    first, second = (message(step=n, packing={"packingType": f"grid_{packing}"}) for n in (0, 1))
    *header, _ = sections(second).values()
    t = ours(write(tmp_path, first, joined(second, *header, b"\0\0\0\x09\7abcd"))).t
    np.testing.assert_allclose(t[0], noise(), atol=1e-3)
    with pytest.raises(PoolingError, match=f"message at byte {len(first)} is truncated or damaged"):
        t[1].load()
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("packing", "section", "byte"),
    [("simple", 5, 5), ("jpeg", 7, 15), ("complex", 5, 31), ("complex", 5, 35), ("simple", 3, 33)],
)
def test_wrong_sizes_do_not_crash(tmp_path, packing, section, byte):
    whole = message(packing={"packingType": f"grid_{packing}"})
    parts = {number: bytearray(one) for number, one in sections(whole).items()}
    parts[section][byte] = 255
    with pytest.raises(PoolingError, match="message at byte 0 is truncated or damaged"):
        ours(write(tmp_path, joined(whole, *parts.values()))).load()


@pytest.mark.parametrize("packing", ["simple", "ccsds", "jpeg", "complex_spatial_differencing"])
@pytest.mark.parametrize("value", [0, 5.5, np.nan])
def test_fields_of_one_value(tmp_path, packing, value):
    data = message(np.full((6, 8), value), packing={"packingType": f"grid_{packing}"})
    np.testing.assert_array_equal(ours(write(tmp_path, data)).t, value)
