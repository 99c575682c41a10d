"""On a projected grid, sums and means are those of GDAL's warper."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rasterio.enums import Resampling
from rasterio.warp import aligned_target

from tests.labels.maps import pool, raster

GRIDS = [{"resolution": 100}, {"resolution": (45, 70)}, {"resolution": 20}, {"size": (7, 9)}]


def both(reduction, resampling, grid):
    source = raster((41, 50), 30).rio.write_nodata(np.nan)
    source.values[np.random.default_rng(1).random(source.shape) < 0.1] = np.nan
    ours = pool(source, reduction, **grid)
    return ours, source.rio.reproject_match(ours, resampling=resampling)


@pytest.mark.parametrize("grid", GRIDS)
def test_sum(grid):
    ours, theirs = both("sum", Resampling.sum, grid)
    assert_allclose(ours.fillna(0), theirs.fillna(0), atol=1e-8)


@pytest.mark.parametrize("grid", GRIDS)
def test_average_away_from_the_border(grid):
    ours, theirs = both("mean", Resampling.average, grid)
    assert_allclose(ours[1:-1, 1:-1], theirs[1:-1, 1:-1], 1e-8)


@pytest.mark.parametrize("resolution", [100, 7, 250])
def test_target_aligned_pixels(resolution):
    source = raster((41, 50), 30)
    result = pool(source, resolution=resolution).rio
    expected = aligned_target(source.rio.transform(), 50, 41, resolution)
    assert (result.transform(), result.width, result.height) == expected
