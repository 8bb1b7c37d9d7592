from prostate_da.manifest.reading import read_manifest

__all__ = ["read_manifest"]
