"""The folder that a command runs on, and the few others that it may change."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from weightproof.check.run import folders
from weightproof.errors import BadInput

LONGEST_PATH = 60
"""A socket's path has at most 107 characters, of which multiprocessing needs over 30."""
_PREFIX, _LOCK = "weightproof-", "in-use"
_CACHES = {
    "HF_HOME": "{cache}/huggingface",
    "TORCH_HOME": "{cache}/torch",
    "TORCH_EXTENSIONS_DIR": "{cache}/torch_extensions",
    "KERAS_HOME": "~/.keras",
    "TRITON_CACHE_DIR": "~/.triton",
    "CUDA_CACHE_PATH": "~/.nv",
    "MPLCONFIGDIR": "~/.config/matplotlib",
    **dict.fromkeys(("HF_HUB_CACHE", "HF_DATASETS_CACHE", "HF_MODULES_CACHE"), ""),
    **dict.fromkeys(("TORCHINDUCTOR_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR"), ""),
}
"""The variables that say where libraries keep their caches, and where these are otherwise."""
_OTHER_CACHES = ("{cache}/matplotlib", "{cache}/fontconfig")


class Scratch:
    """A check that is killed cannot remove its folder, so the next one does."""

    def __init__(self, allowed: Sequence[str] | None) -> None:
        """`allowed` are the user's own further folders. With `None`, nothing is confined."""
        own = [Path(folder).expanduser().resolve() for folder in allowed or ()]
        if missing := [str(folder) for folder in own if not folder.is_dir()]:
            raise BadInput(f"--allow-write needs a folder, and there is none at {missing[0]}.")
        _remove_abandoned()
        self.path = self.short = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
        """`short` is a path to the same folder with which sockets can be made."""
        self._lock = (self.path / "draft").open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        (self.path / "draft").rename(self.path / _LOCK)
        if len(str(self.path)) > LONGEST_PATH:
            self.short = Path("/tmp", self.path.name)
            self.short.symlink_to(self.path)
        caches = [] if allowed is None else _caches()
        # The kernel can allow only a folder that is there. Those that stay empty go again.
        self._made = sorted({up for one in caches for up in (one, *one.parents) if not up.exists()})
        for folder in self._made:
            with contextlib.suppress(OSError):
                folder.mkdir()
        everything = self.path, "/dev", "/proc", *caches, *own
        self.writable = [] if allowed is None else list(map(str, everything))

    def is_full(self) -> bool:
        return shutil.disk_usage(self.path).free < 1 << 20

    def remove(self) -> None:
        _remove(self.path)
        self._lock.close()
        for folder in reversed(self._made):
            with contextlib.suppress(OSError):
                folder.rmdir()


def _caches() -> list[Path]:
    """A cache in which the user works is none."""
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    paths = [os.environ.get(name) or usual.format(cache=cache) for name, usual in _CACHES.items()]
    paths += [path.format(cache=cache) for path in _OTHER_CACHES]
    resolved = (Path(path).expanduser().resolve() for path in paths if path)
    return [path for path in resolved if not Path.cwd().is_relative_to(path)]


def _remove_abandoned() -> None:
    for lock in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCK}"):
        with contextlib.suppress(OSError), lock.open() as file:
            if not lock.parent.is_symlink() and lock.stat().st_uid == os.getuid():
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(lock.parent.resolve())


def _remove(scratch: Path) -> None:
    if (link := Path("/tmp", scratch.name)).is_symlink() and link.resolve() == scratch:
        link.unlink()
    folders.remove(scratch)
