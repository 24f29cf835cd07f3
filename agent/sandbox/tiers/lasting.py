"""The folders that last from one command to the next under bubblewrap: home, /tmp and the package caches."""

import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

Layer = tuple[str | Path | int, ...]


def backing(store: Path, place: Path) -> Path:
    """Return the folder in `store` that holds what commands write at `place`."""
    return store / place.relative_to("/")


def lasting_mounts(store: Path, places: Iterable[Path], others: Collection[Path], read_only: Path) -> dict[Path, Layer]:
    """Return the mounts that keep `places` in `store`, but for those within one of the `others` mounts.

    Each folder on the way to another mount is a mount too, so that it cannot be renamed. Or a command could put a link
    in its place, which bubblewrap would follow while it sets up the next command. If `read_only` is such a folder,
    nothing can be written there.
    """
    tops = {place for place in places if not any(map(place.is_relative_to, others))}
    folders = set(tops)
    for mount in (*tops, *others):
        on_the_way = (folder for folder in mount.parents if not any(map(folder.is_relative_to, others)))
        folders.update(folder for folder in on_the_way if not tops.isdisjoint(folder.parents))
    mounts = dict[Path, Layer]()
    for folder in folders:
        backing(store, folder).mkdir(parents=True, exist_ok=True)
        option = "--ro-bind" if folder == read_only and folder not in tops else "--bind"
        mounts[folder] = (option, backing(store, folder), folder)
    for mount in (mount for mount in others if mount.parent == read_only and read_only in folders):
        if mount.is_file():
            backing(store, mount).touch()
        else:
            backing(store, mount).mkdir(exist_ok=True)
    return mounts


class Overlays:
    """Lets commands add to the user's package caches. The additions are kept in `store`, apart from the caches."""

    def __init__(self, store: Path, caches: Mapping[Path, Path]) -> None:
        """`caches` gives each one's folder on the host, by its place in the sandbox."""
        self._store = store
        self._caches = caches
        for number in range(len(caches)):
            (store / str(number)).mkdir(exist_ok=True)

    def new_work_folder(self) -> Path:
        """Make the folder that one command's overlays need to themselves."""
        return Path(tempfile.mkdtemp(prefix="work-", dir=self._store))

    def layers(self, work: Path) -> Iterator[Layer]:
        for number, (place, cache) in enumerate(self._caches.items()):
            (work / str(number)).mkdir()
            yield "--overlay-src", cache, "--overlay", self._store / str(number), work / str(number), place
