import json

import h5py
import numpy as np
import pytest
from formats.volume_files import Decoded, noise, truncate

from tensorzip.errors import DamagedError, InputError

SHAPE = (16, 17, 18)


@pytest.fixture
def rich(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs.update(title="été", fixed=np.bytes_("abc"), flag=True, nothing=h5py.Empty("f4"))
        file.attrs["words"] = ["a", "bc"]
        field = file.create_dataset(
            "run/field",
            data=noise(SHAPE, ">f4"),
            chunks=(5, 8, 8),
            maxshape=(None, 17, 18),
            compression="gzip",
            compression_opts=2,
            shuffle=True,
            fillvalue=-1,
        )
        file["packed"] = noise(SHAPE, "i2")
        file["packed"].attrs.update(scale_factor=0.5, add_offset=[3.0], _FillValue=np.int16(-9))
        file["counts"] = noise(SHAPE, "u2")
        file["valid"] = noise(SHAPE, bool)
        file["time"] = np.arange(16.0)
        file["time"].make_scale("seconds")
        field.dims[0].attach_scale(file["time"])
        field.dims[1].label = "row"
        file["scalar"], file["text"], file["none"] = 2.5, "note", np.zeros((0, 3))
        file["names"] = np.array(["x", "yz"], h5py.string_dtype())
        file["table"] = np.array([(1, "a"), (2, "b")], [("n", "i4"), ("s", h5py.string_dtype())])
        file["kind"] = np.array([0, 1], h5py.enum_dtype({"off": 0, "on": 1}))
        ragged = file.create_dataset("ragged", (2,), h5py.vlen_dtype("i4"))
        ragged[0], ragged[1] = [1, 2], [3, 4]
        file["soft"], file["twin"] = h5py.SoftLink("/run/field"), file["counts"]
        file["far"] = h5py.ExternalLink("other.h5", "/x")
    return tmp_path / "a.h5"


def assert_same_attributes(new, old):
    assert set(new.attrs) == set(old.attrs)
    for key in set(old.attrs) - {"DIMENSION_LIST", "REFERENCE_LIST"}:
        assert repr(new.attrs[key]) == repr(old.attrs[key])


def test_everything_comes_back(tmp_path, rich):
    decoded = Decoded(rich)
    variables = {variable.name: variable for variable in decoded.description.variables}
    assert [name for name, v in variables.items() if not v.exact] == ["packed", "run/field"]
    packed = variables["packed"]
    assert (packed.scale, packed.offset, packed.fill_values) == (0.5, 3, (-9,))
    assert "only the link is kept" in decoded.notes[-1]
    with h5py.File(rich) as old, h5py.File(decoded.write(tmp_path)) as new:

        def compare(name, item):
            assert_same_attributes(new[name], item)
            if isinstance(item, h5py.Dataset):
                assert repr(np.asarray(new[name][()]).tolist()) == repr(
                    np.asarray(item[()]).tolist()
                )
                assert new[name].dtype.metadata == item.dtype.metadata
                for key in ("dtype", "chunks", "maxshape", "compression_opts", "shuffle"):
                    assert getattr(new[name], key) == getattr(item, key)

        old.visititems(compare)
        assert_same_attributes(new, old)
        assert new["soft"].dims[0]["seconds"] == new["time"]
        assert new["twin"] == new["counts"]
        assert new["run/field"].fillvalue == -1


def test_bit_fields_stay_bit_fields(tmp_path, rich):
    record = h5py.h5t.create(h5py.h5t.COMPOUND, 6)
    record.insert(b"n", 0, h5py.h5t.STD_I32LE)
    record.insert(b"on", 4, h5py.h5t.array_create(h5py.h5t.STD_B8LE, (2,)))
    kinds = {"bits": h5py.h5t.STD_B8LE, "rows": record}
    with h5py.File(rich, "r+") as file:
        for name, kind in kinds.items():
            file.create_dataset(name, (3,), h5py.Datatype(kind))[1:] = np.ones(2, kind.dtype)
    with h5py.File(rich) as old, h5py.File(Decoded(rich).write(tmp_path)) as new:
        for name, kind in kinds.items():
            assert new[name].id.get_type() == kind
            assert new[name][:].tobytes() == old[name][:].tobytes()


def test_variable_picks_one_and_a_window_cuts_its_scale(tmp_path, rich):
    decoded = Decoded(rich, variables=("field",)).cut(slice(4, 10, 2), slice(0, 3), slice(None))
    with h5py.File(decoded.write(tmp_path)) as file:
        assert "packed" not in file
        assert file["run/field"].shape == (3, 3, 18)
        assert file["time"][:].tolist() == [4.5, 6.5, 8.5]


def test_a_lone_integer_volume_is_data(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(volume=noise(SHAPE, "u2"), labels=noise(SHAPE), affine=np.eye(4))
    variables = Decoded(tmp_path / "a.h5").description.variables
    assert {v.name: v.exact for v in variables} == {"labels": True, "volume": False}


def test_matlab_keeps_its_preamble_and_cells(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["V"], file["#refs#/a"] = noise(SHAPE, "f8"), [[7.0]]
        file["V"].attrs["MATLAB_class"] = np.bytes_("double")
        file["cell"] = np.array([[file["#refs#/a"].ref]], h5py.ref_dtype)
    with open(tmp_path / "a.mat", "r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file")
    result = Decoded(tmp_path / "a.mat").write(tmp_path)
    assert result.suffix == ".mat" and result.read_bytes().startswith(b"MATLAB 7.3")
    with h5py.File(result) as file:
        assert file[file["cell"][0, 0]][0, 0] == 7
        np.testing.assert_array_equal(file["V"], noise(SHAPE, "f8"))


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [1 << 40]},
        {"type": "O"},
        {"blocks": [{"type": "f8", "shape": [16], "at": 1 << 30}]},
        {"shape": [1600], "blocks": [{"type": "f8", "shape": [16], "at": 0}] * 100},
    ],
)
def test_a_nonsensical_structure_is_damage(tmp_path, rich, change):
    decoded = Decoded(rich)
    tree = json.loads(decoded.kept["structure"])
    next(array for array in tree["arrays"] if array["name"] == "time").update(change)
    decoded.kept["structure"] = json.dumps(tree).encode()
    with pytest.raises(DamagedError):
        decoded.write(tmp_path)


def test_variables_survive_the_loss_of_the_structure(tmp_path, rich):
    decoded = Decoded(rich)
    del decoded.kept["values"]
    with h5py.File(decoded.write(tmp_path)) as file:
        np.testing.assert_array_equal(file["run/field"], noise(SHAPE, "f4"))
        assert file["packed"].attrs["scale_factor"] == 0.5
    assert "lost" in decoded.written_notes[0]


def test_a_cut_file_is_refused(rich):
    with pytest.raises(InputError, match="cut short"):
        Decoded(truncate(rich))
