"""One exam, loaded, placed on its T2 and checked."""
