"""The features of a cohort on disk, and samples drawn from them."""
