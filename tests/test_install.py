import os
import shutil
import subprocess
import sys
from pathlib import Path

import prostate_da

PROBE = """
from prostate_da.jit import kernel

@kernel
def doubled(number):
    return 2 * number

assert doubled(21) == 42
print(len(doubled.stats.cache_hits), doubled.stats.cache_path)
"""


def run_read_only_install(site, home):
    """The probe's cache hits and cache folder."""
    package = shutil.copytree(
        Path(prostate_da.__file__).parent,
        site / "prostate_da",
        ignore=shutil.ignore_patterns("__pycache__"),
        dirs_exist_ok=True,
    )
    if not (package / "probe.py").exists():
        (package / "probe.py").write_text(PROBE)
    # Permissions do not bind root. A file in the cache folder's place binds anyone.
    (package / "__pycache__").touch()
    environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home / ".cache")}
    environment.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, "-c", "import prostate_da.probe"]
    printed = subprocess.check_output(command, cwd=site, env=environment, text=True)
    return printed.strip().split(maxsplit=1)


def test_kernels_are_cached_where_the_install_cannot_be_written_to(tmp_path):
    for expected_hits in "0", "1":
        hits, cache = run_read_only_install(tmp_path / "site", tmp_path / "home")
        assert hits == expected_hits
        assert Path(cache).is_relative_to(tmp_path / "home")


def test_kernels_run_where_the_home_cannot_be_written_to_either(tmp_path):
    (tmp_path / "home").touch()
    assert run_read_only_install(tmp_path / "site", tmp_path / "home") == ["0", "None"]
