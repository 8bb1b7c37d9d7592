"""A real PACS for a test: Debian's Orthanc, with its DICOMweb plugin.

Orthanc 1.10 cannot be bound to one address. So it runs in a network namespace of its own, which
has only the loopback interface, and each client joins it there.
"""

import json
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ADDRESS = "http://127.0.0.1:8042"
PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
_NO_DELAY = "TCP_NODELAY=1"  # Else DCMTK waits some 80 ms for each file.
_PROGRAMS = "/usr/sbin/Orthanc", "/usr/sbin/ip", "storescu", "curl", "unshare", "nsenter"


@dataclass
class Pacs:
    join: list[str]

    def run(self, *command):
        done = subprocess.run([*self.join, *command], capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def store(self, *folders):
        options = "--required", "--scan-directories", "--recurse", "--call", "ORTHANC"
        self.run("storescu", *options, "127.0.0.1", "4242", *folders)

    def get(self, path, *options):
        plain = "--silent", "--show-error", "--fail", "--noproxy", "*"
        return self.run("curl", *plain, *options, f"{ADDRESS}/{path}")

    def query(self, path):
        return json.loads(self.get(f"dicom-web/{path}"))

    def rendered(self, dataset):
        path = (
            f"dicom-web/studies/{dataset.StudyInstanceUID}/series/{dataset.SeriesInstanceUID}"
            f"/instances/{dataset.SOPInstanceUID}/rendered"
        )
        return np.asarray(Image.open(BytesIO(self.get(path, "--header", "Accept: image/png"))))


@contextmanager
def orthanc(folder):
    if not (all(map(shutil.which, _PROGRAMS)) and PLUGIN.is_file()):
        pytest.skip("it needs Debian's orthanc, orthanc-dicomweb, dcmtk, iproute2 and curl")
    alone = "unshare", "--net", "--map-root-user"
    if subprocess.run([*alone, "true"]).returncode:
        pytest.skip("this user may not make a network namespace")
    settings = {
        "StorageDirectory": str(folder / "storage"),
        "IndexDirectory": str(folder / "storage"),
        "SyncStorageArea": False,
        "Plugins": [str(PLUGIN)],
    }
    (folder / "orthanc.json").write_text(json.dumps(settings))
    script = "/usr/sbin/ip link set lo up && echo up && exec /usr/sbin/Orthanc orthanc.json"
    with subprocess.Popen(
        [*alone, "env", _NO_DELAY, "sh", "-c", script], cwd=folder, stdout=subprocess.PIPE
    ) as server:
        try:
            assert server.stdout.readline() == b"up\n"
            target = "--target", str(server.pid), "--user", "--net", "--preserve-credentials"
            pacs = Pacs(["nsenter", *target, "env", _NO_DELAY])
            pacs.get("system", "--retry", "60", "--retry-delay", "1", "--retry-connrefused")
            yield pacs
        finally:
            server.kill()
