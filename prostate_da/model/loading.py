"""Opening a model file of any released format."""

import zipfile
import zlib
from pathlib import Path

from prostate_da.errors import InputError, located
from prostate_da.features.recipe import FEATURE_VERSION
from prostate_da.model.file import FORMAT, ModelFile
from prostate_da.model.model import Model
from prostate_da.model.replay.model import REPLAYED_VERSIONS, replayed_model

_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
    *(KeyError, ValueError, TypeError, AttributeError),
)


def load_model(path: str | Path) -> Model:
    """The model in a `model.pda`. Its `predict` maps one exam. No code in the file is run."""
    with located(file=path):
        if not Path(path).is_file():
            raise InputError("there is no such file", "Name the model.pda that `run` wrote.")
        try:
            with zipfile.ZipFile(path) as archive:
                return _read(ModelFile(archive))
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"this is not a whole model file ({type(error).__name__}: {error})",
                "Name the model.pda that `run` wrote, or copy it again.",
            ) from error


def _read(file: ModelFile) -> Model:
    versions = file.document["format"], file.document["feature_version"]
    if versions == (FORMAT, FEATURE_VERSION):
        return file.model()
    if versions in REPLAYED_VERSIONS:
        return replayed_model(file)
    raise InputError(
        f"the model has format {versions[0]} and feature version {versions[1]}; this release "
        f"reads formats up to {FORMAT}, and feature versions up to {FEATURE_VERSION}",
        f"Upgrade to {file.document.get('written_by', 'a newer release')} or later.",
    )
