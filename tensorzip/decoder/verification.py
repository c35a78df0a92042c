"""Whether a .tzp is whole, and can be restored to its own kind of file."""

from tensorzip.container.reader import SALVAGE_HINT, Container
from tensorzip.decoder.archive import Archive, find_damage
from tensorzip.errors import MissingLibraryError, TensorzipError
from tensorzip.formats.rehearsal import rehearse
from tensorzip.parallel.workers import Workers


def find_problems(container: Container, workers: Workers, hint: bool = False) -> list[str]:
    """What keeps a container, opened to salvage, from being restored. `hint` names the salvage."""
    if damage := find_damage(container, workers):
        return [*damage[:-1], f"{damage[-1]}; {SALVAGE_HINT}"] if hint else damage
    try:
        with Archive(container, workers) as archive:
            rehearse(archive)
    except MissingLibraryError as error:
        return [f"it is whole, but could not be proved to decode to its own kind of file: {error}"]
    except TensorzipError as error:
        return [f"it is whole, but does not decode to its own kind of file: {error}"]
    return []
