"""PyTables and pandas store booleans as HDF5 bit fields, which h5py shows as plain integers."""

from typing import Any

from tensorzip.formats.hdf.hdf5_files import h5py


def find(kind: Any) -> Any:
    """True for a bit field or an array of them, and for a record the members that have any."""
    if isinstance(kind, h5py.h5t.TypeArrayID):
        return find(kind.get_super())
    if isinstance(kind, h5py.h5t.TypeCompoundID):
        members = ((str(n), find(kind.get_member_type(n))) for n in range(kind.get_nmembers()))
        return {number: found for number, found in members if found}
    return isinstance(kind, h5py.h5t.TypeBitfieldID)


def restore(kind: Any, found: Any) -> Any:
    """The type with bit fields in place of the integers where `find` saw them."""
    if not found:
        return kind
    if isinstance(kind, h5py.h5t.TypeArrayID):
        return h5py.h5t.array_create(restore(kind.get_super(), found), kind.get_array_dims())
    if isinstance(kind, h5py.h5t.TypeCompoundID):
        record = h5py.h5t.create(h5py.h5t.COMPOUND, kind.get_size())
        for n in range(kind.get_nmembers()):
            member = restore(kind.get_member_type(n), found.get(str(n)))
            record.insert(kind.get_member_name(n), kind.get_member_offset(n), member)
        return record
    order = "BE" if kind.get_order() == h5py.h5t.ORDER_BE else "LE"
    return getattr(h5py.h5t, f"STD_B{8 * kind.get_size()}{order}")
