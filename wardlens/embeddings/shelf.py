"""Keeps what is made from one model, for as long as that model lasts."""

import shutil
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from ehrcohort.errors import WardlensError
from wardlens.files import make_private_folder
from wardlens.locations import home
from wardlens.models import ModelKind
from wardlens.store import Store, digest_of
from wardlens.workspace import Workspace, model_key

Arrays = dict[str, np.ndarray]

_FILE = "arrays.safetensors"
# No workspace's name can start with a dot.
_CACHE = ".demo-maps"


class Shelf:
    """Named arrays in disposable parts of the workspace. Those added to the read-only demo go to a cache."""

    def __init__(self, workspace: Workspace, kind: ModelKind, name: str) -> None:
        self._model_key, self._model = model_key(kind, name), workspace.model_part(kind, name)
        self.digest = digest_of([self._model.digest, self._model.made_from])[:16]
        self._stores = [workspace.store]
        if workspace.store.read_only:
            self._stores.append(Store(home() / _CACHE / f"{kind}-{name}" / self.digest))

    def get(self, item: str, *, remember: bool = True) -> Arrays | None:
        """None if it is missing or damaged: either way, it has to be made again."""
        key = self._key(item)
        for store in self._stores:
            part = store.parts().get(key)
            if part and part.made_from in ({}, {self._model_key: self._model.digest}):
                try:
                    return (_remembered if remember else _read)(store.path, key, part.folder)
                except WardlensError:
                    continue
        return None

    def put(self, item: str, arrays: Mapping[str, np.ndarray | float]) -> None:
        store, made_from = self._stores[-1], {self._model_key: self._model}
        if len(self._stores) > 1:
            made_from = {}
            for outlived in set(make_private_folder(store.path.parent).iterdir()) - {store.path}:
                shutil.rmtree(outlived, ignore_errors=True)
        with store.write(self._key(item), made_from=made_from, disposable=True) as draft:
            save_file({name: np.array(array, order="C") for name, array in arrays.items()}, draft / _FILE)

    def _key(self, item: str) -> str:
        return f"embeddings/{self._model_key}/{item}"


def _read(path: Path, key: str, folder: str) -> Arrays:
    store = Store(path)
    part = store.parts().get(key)
    if not part or part.folder != folder:
        raise WardlensError(f"{key} has just been replaced.")
    return store.read(key, part, lambda files: load_file(files / _FILE), remedy="")


_remembered = lru_cache(maxsize=64)(_read)
