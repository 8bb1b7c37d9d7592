"""The prostate on an axial T2, outlined by a published network."""
