"""Grids, times and masks are exact, and fields are data."""

import h5py
import numpy as np
import pytest
import xarray
import zarr
from formats.volume_files import Decoded, noise

Y, X = np.mgrid[-1:1:70j, -1:1:80j]
CUBE, PLANE = noise((5, 70, 80), "f4"), noise((70, 80), "f4", seed=1)
LATITUDE = (40 + 20 * Y + 3 * X**2).astype("f4")
GRIDS = {
    "curved": LATITUDE,
    "across the date line": ((170 + 30 * X + 4 * Y + 180) % 360 - 180).astype("f4"),
    "around the pole": 90 - 30 * np.hypot(X, Y),
    "longitudes around the pole": np.degrees(np.arctan2(Y, X)),
    "in radians": np.arctan2(Y, X),
    "rounded": np.round(LATITUDE),
    "with gaps": np.where(PLANE < 10, np.nan, LATITUDE),
    "with an axis of one step": LATITUDE[None],
    "at every step": np.stack([LATITUDE] * 5),
    "times with jitter": 1.7e9 + 600 * Y + PLANE / 100,
}


def data_of(path, **options):
    return {v.name for v in Decoded(path, **options).description.variables if not v.exact}


def saved(tmp_path, **arrays):
    """Each array may come with its attributes."""
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, given in arrays.items():
            values, attributes = given if isinstance(given, tuple) else (given, {})
            file.create_dataset(name, data=values).attrs.update(attributes)
    return tmp_path / "a.h5"


@pytest.mark.parametrize("grid", GRIDS)
def test_a_grid_is_known_by_its_values(tmp_path, grid):
    assert data_of(saved(tmp_path, a=CUBE, b=GRIDS[grid], c=PLANE)) == {"a", "c"}


def test_a_grid_is_known_in_every_format(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", a=CUBE, gphit=LATITUDE)
    dataset = xarray.Dataset({"a": (("t", "y", "x"), CUBE), "gphit": (("y", "x"), LATITUDE)})
    dataset.to_netcdf(tmp_path / "3.nc", format="NETCDF3_CLASSIC")
    dataset.to_netcdf(tmp_path / "4.nc")
    assert [data_of(tmp_path / name) for name in ("a.npz", "3.nc", "4.nc")] == [{"a"}] * 3
    dataset.assign(b=(("y", "x"), PLANE)).set_coords("b").to_zarr(
        tmp_path / "z", consolidated=False
    )
    exact = [Decoded(tmp_path / "z" / name).variable.exact for name in ("a", "gphit", "b")]
    assert exact == [False, True, True]


@pytest.mark.parametrize(
    ("name", "attributes", "is_data"),
    [
        ("b", {"units": "seconds since 1970-01-01"}, False),
        ("b", {"units": "degrees", "long_name": "Longitude of the pixel"}, False),
        ("grid_corner_lat", {"units": "radians"}, False),
        ("latCell", {}, False),
        ("b", {"units": "km2"}, False),
        ("b", {"cf_role": "face_node_connectivity"}, False),
        ("b", {"units": "degrees", "standard_name": "wind_from_direction"}, True),
        ("lat_heat", {"units": "W m-2"}, True),
        ("b", {"units": "m2 s-2"}, True),
    ],
)
def test_attributes_and_names_decide_whatever_the_values(tmp_path, name, attributes, is_data):
    assert (name in data_of(saved(tmp_path, a=CUBE, **{name: (PLANE, attributes)}))) == is_data


def test_what_others_name_is_support_unless_it_is_a_field(tmp_path):
    path = saved(
        tmp_path,
        a=(CUBE, {"cell_measures": "area: cells"}),
        level=(np.arange(5.0), {"formula_terms": "a: coefficient ps: surface", "bounds": "rim"}),
        mesh=(0, {"node_coordinates": "p", "face_node_connectivity": "faces"}),
        **dict.fromkeys(["cells", "coefficient", "surface", "rim", "p", "faces"], PLANE),
    )
    assert data_of(path) == {"a", "surface"}


def test_a_regular_field_is_data_by_its_units_or_when_alone(tmp_path):
    for units in ("Pa", "1"):
        assert data_of(saved(tmp_path, a=CUBE, b=(LATITUDE, {"units": units}))) == {"a", "b"}
    assert data_of(saved(tmp_path, b=LATITUDE, x=np.arange(80.0))) == {"b"}


def test_a_long_series_is_data_unless_it_accompanies_a_field(tmp_path):
    series = {"index": noise((900,), "f4"), "t": np.arange(900.0), "ids": noise((900,), "i4")}
    assert data_of(saved(tmp_path, **series)) == {"index"}
    assert data_of(saved(tmp_path, a=noise((4, 900), "f4"), **series)) == {"a"}


def test_the_columns_of_a_table_are_exact(tmp_path):
    wave = np.sin(np.arange(900) / 9)
    path = saved(tmp_path, mass=noise((900,), "f4"), wave=wave, node_x=wave)
    assert data_of(path) == {"wave"}


def test_a_target_makes_an_array_data_and_leaves_out_nothing(tmp_path):
    path = saved(tmp_path, a=CUBE, lat=(LATITUDE, {"units": "degrees_north"}))
    variables = Decoded(path, as_data=("lat", "of another file")).description.variables
    assert [(v.name, v.exact, v.units) for v in variables] == [
        ("a", False, ""),
        ("lat", False, "degrees_north"),
    ]


def test_the_label_images_of_ome_zarr_are_exact(tmp_path):
    root = zarr.open_group(tmp_path / "a.zarr", zarr_format=2)
    cells = root.create_group("labels/cells", attributes={"image-label": {}})
    for group in (root, cells):
        group.create_array("0", data=noise((5, 20, 20), "u2"))
    assert not Decoded(tmp_path / "a.zarr/0").variable.exact
    assert Decoded(tmp_path / "a.zarr/labels/cells/0").variable.exact
