"""The one name that the recipe for gland masks in docs/own-data.md imports from here."""
