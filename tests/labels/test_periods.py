"""Calendar windows, against xarray's resample."""

import warnings

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from tests.labelled.helpers import pool
from xpool import PoolingError

pytestmark = pytest.mark.filterwarnings("ignore:'time' covers only part")
CALENDARS = ["standard", "proleptic_gregorian", "noleap", "all_leap", "360_day", "julian"]


def series(start, count, step, calendar="standard"):
    time = xr.date_range(start, periods=count, freq=step, calendar=calendar)
    return xr.Dataset({"a": ("time", np.arange(count, dtype=float))}, {"time": time})


def numbered(values, units="days since 2000-01-01", dtype=float, bounds=None, **attrs):
    """As a file holds it."""
    time = ("time", np.array(values, dtype), {"units": units, **attrs})
    dataset = xr.Dataset({"a": ("time", np.arange(len(values), dtype=float))}, {"time": time})
    return dataset if bounds is None else dataset.assign(time_bnds=(("time", "nv"), bounds))


def counts(dataset, window, **options):
    return pool(dataset, "count", window=window, **options).a.to_numpy().tolist()


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize("period", ["36h", "5D", "MS", "2MS", "QS-DEC", "YS", "YS-JUL", "2YS"])
def test_periods_are_those_of_xarray(calendar, period):
    whole = series("1999-11-17 05:00", 900, "31h", calendar)
    source = whole.drop_isel(time=range(100, 190))
    expected = source.a.resample(time=period, closed="left", label="left").mean()
    if period == "5D":  # xarray's days no longer take an origin in every calendar.
        expected = source.a.resample(time="120h").mean()
    result = pool(source, window={"time": period})
    xr.testing.assert_allclose(result.a, expected)
    assert_array_equal(result.time_bnds[:, 0], result.time)
    assert_array_equal(result.time_bnds[:-1, 1], result.time[1:])

    stored = xr.Dataset(xr.conventions.cf_encoder(source.variables, {})[0])
    xr.testing.assert_equal(xr.decode_cf(pool(stored, window=period)), result)


@pytest.mark.parametrize(
    ("period", "spellings"),
    [
        ("1D", ["1d", "D", "day", " Daily ", "24h", "24H", "1 day"]),
        ("MS", ["M", "ME", "1M", "month", "monthly"]),
        ("QS-DEC", ["season", "qs-dec", "Q-NOV", "QE-NOV"]),
        ("YS", ["Y", "YE", "A", "1y", "year", "annual"]),
    ],
)
def test_spellings(period, spellings):
    source = series("1999-11-17", 80, "200h")
    for spelling in spellings:
        xr.testing.assert_equal(pool(source, window=spelling), pool(source, window=period))


def test_weeks_begin_on_monday():
    source = series("2024-01-03", 14, "D")
    assert pool(source, window="W").time.dt.day.to_numpy().tolist() == [1, 8, 15]
    assert counts(source, "W") == [5, 7, 2]
    assert counts(source, "W-SUN") == [4, 7, 3]


def test_a_cell_belongs_to_the_middle_of_its_bounds():
    ends = np.array([31, 60, 91, 121])
    source = numbered(ends, bounds=np.stack([[0, *ends[:-1]], ends], 1))
    with warnings.catch_warnings(action="error"):
        result = pool(source, window="2MS")
    assert result.a.to_numpy().tolist() == [0.5, 2.5]
    assert result.time_bnds.to_numpy().tolist() == [[0, 60], [60, 121]]
    assert result.a.attrs["cell_methods"] == "time: mean"


def test_closed_right_keeps_the_start_as_the_label():
    source = series("2000-01-01 01:00", 48, "h")
    assert counts(source, "1D") == [23, 24, 1]
    with warnings.catch_warnings(action="error"):
        result = pool(source, "count", window="1D", closed="right")
    assert result.a.to_numpy().tolist() == [24, 24]
    assert result.time.dt.day.to_numpy().tolist() == [1, 2]


def test_rounded_dates_stay_in_their_period():
    hours = np.arange(72)
    assert counts(numbered((hours / 24).round(6) - 1e-7), "6h") == [6] * 12
    assert counts(numbered(36524 + hours / 24, "days since 1900-01-01", "f4"), "2h") == [2] * 36


@pytest.mark.parametrize(("hour", "unit"), [("01", "seconds"), ("06", "days")])
def test_dates_are_read_back_exactly(hour, unit):
    result = pool(numbered([0, 1], f"days since 2000-01-01 {hour}:00"), window="1D")
    assert result.time.attrs["units"] == f"{unit} since 2000-01-01 {hour}:00"
    days = np.arange("2000-01-01", "2000-01-04", dtype="M8[D]")
    np.testing.assert_array_equal(xr.decode_cf(result).time_bnds, np.c_[days[:-1], days[1:]])


def test_units_of_months():
    result = pool(numbered(np.arange(24) + 0.5, "months since 2000-01-01"), window="YS")
    assert result.a.to_numpy().tolist() == [5.5, 17.5]
    assert result.time.to_numpy().tolist() == [0, 366]
    assert result.time.attrs["units"] == "days since 2000-01-01"


@pytest.mark.parametrize("reduction", ["max", "sum", "mode"])
def test_an_empty_period_of_integers_is_missing(reduction):
    source = numbered([0, 0.5, 2]).astype("int16")
    assert np.isnan(pool(source, reduction, window="1D").a).to_numpy().tolist() == [0, 1, 0]


def test_a_period_that_is_partly_covered_is_named():
    with pytest.warns(UserWarning, match=r"part of the last period \(from 2000-02-01\)"):
        pool(series("2000-01-01 12:00", 40, "D"), window="MS")
    with warnings.catch_warnings(action="error"):
        pool(series("2000-01-01", 12, "ME"), window="YS")
        pool(series("2001-01-01", 12, "MS"), window="YS")


@pytest.mark.parametrize(
    ("source", "days"),
    [
        (series("2001-01-01", 3, "MS"), [31, 28, 31]),
        (series("2003-01-01", 2, "YS"), [365, 366]),
        (numbered([0, 1, 5]), [1, 2.5, 4]),
        (numbered([1, 2], bounds=[[0, 1.5], [1.5, 9]]), [1.5, 7.5]),
    ],
)
def test_durations(source, days):
    result = pool(source, "count", window={"time": 1}, weights="duration")
    assert_allclose(result.a / 86400, days)
    assert result.a.attrs["units"] == "s"


def test_a_list_of_weights_multiplies():
    source = series("2001-01-01", 2, "MS").expand_dims(lat=[0.0, 60], lon=[0.0, 1]).copy(deep=True)
    source["a"][1] *= 10
    source["height"] = source.a.isel(time=1, drop=True)
    window = dict.fromkeys(source.dims, "all")
    result = pool(source, window=window, weights=["area", "duration"])
    # The rows reach from -30 to 30 degrees, and from there to the pole.
    assert_allclose(result.a.item(), (1 + 10 * 0.5) / 1.5 * 28 / 59)
    assert_allclose(result.height.item(), (1 + 10 * 0.5) / 1.5)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (numbered([0, 2, 1]), {}, "goes back from 2000-01-03.* to 2000-01-02.* at step 2"),
        (numbered([0, 1, 1]), {}, "repeats 2000-01-02"),
        (numbered([0, np.nan]), {}, "Step 1 of 'time' has no date"),
        (numbered([0, 1], "m"), {}, "'time' is not time"),
        (numbered([0, 1], "m"), {"window": "1D"}, "none of 'time' has dates"),
        (numbered([0, 1], "days since then"), {}, "cannot be read from units"),
        (numbered([0, 9999]), {"window": "1s"}, "periods of 2 steps"),
        (numbered([0, 1]), {"window": {"day": "1D"}}, "names 'day', but the dimensions are 'time'"),
        (numbered([0, 1]), {"window": "fortnight"}, "a period such as"),
        (numbered([0, 1]), {"window": "1m"}, "could mean months"),
        (numbered([0, 1]), {"stride": {"time": 2}}, "stride needs a window of so many cells"),
        (numbered([0, 1]), {"padding": 1}, "padding needs"),
        (numbered([0, 1]), {"window": {"time": 2}, "closed": "right"}, "closed has no effect"),
    ],
)
def test_refusals(source, options, message):
    with pytest.raises(PoolingError, match=message):
        pool(source, **{"window": {"time": "1D"}} | options)


def test_decoded_dates_keep_the_rounding_of_their_file():
    stored = numbered(36524 + np.arange(72) / 24, "days since 1900-01-01", "f4")
    assert counts(xr.decode_cf(stored), "2h") == [2] * 36


@pytest.mark.parametrize(
    ("units", "day"),
    [("nanoseconds since 2000-01-01", 86400e9), ("common_years since 2000-01-01", 1 / 365)],
)
def test_rare_units(units, day):
    assert counts(numbered(np.arange(4) * day / 2, units, calendar="noleap"), "1D") == [2, 2]


def test_bounds_in_units_of_their_own():
    source = numbered([12, 36], "hours since 2000-01-01", bounds=[[0, 86400], [86400, 172800]])
    source.time_bnds.attrs["units"] = "seconds since 2000-01-01"
    assert counts(source, "1D") == [1, 1]


def test_a_period_that_ends_after_the_last_nanosecond():
    source = xr.Dataset({"a": ("time", [1.0])}, {"time": np.array(["2262-02-01"], "M8[ns]")})
    assert pool(source, window="YS").time_bnds[0, 1] == np.datetime64("2263-01-01")


def test_forecast_steps_go_by_their_valid_time():
    source = series("2000-01-01", 4, "12h").rename(time="valid_time").rename_dims(valid_time="step")
    source = source.drop_indexes("valid_time").assign_coords(step=[0, 12, 24, 36])
    assert counts(source, {"step": "1D"}) == [2, 2]


def test_a_climatology_stays_one():
    source = numbered([15, 45, 75], climatology="years")
    source["years"] = ("time", "nv"), [[0, 3684], [31, 3712], [60, 3743]]
    result = pool(source, window="QS")
    assert (result.time.attrs["climatology"], result.years.to_numpy().tolist()) == (
        "years",
        [[0, 3743]],
    )


def test_an_array_warns_of_its_lost_bounds():
    source = numbered([31, 60], bounds=[[0, 31], [31, 60]])
    source.time.attrs["bounds"] = "time_bnds"
    with pytest.warns(UserWarning, match="Pool the Dataset"):
        pool(source.a, window="MS")


def test_the_old_time_step_is_not_kept():
    source = series("2000-01-01", 48, "h").assign_attrs(frequency="1hr", title="T")
    assert {*pool(source, window="1D").attrs} == {"title", "history"}


def test_no_dates_at_all():
    with pytest.raises(PoolingError, match="no cells along 'time'"):
        pool(series("2000-01-01", 2, "h").isel(time=[]), window="1D")
