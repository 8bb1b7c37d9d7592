"""Finding the exams in a folder, to write a manifest for them."""
