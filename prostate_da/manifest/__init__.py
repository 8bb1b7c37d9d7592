"""The manifest, read, checked and written."""
