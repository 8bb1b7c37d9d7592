"""The search beyond an automatic gland mask."""

# In the NIfTI header of each mask that we made.
AUTOMATIC_MASK = "prostate-da automatic gland mask, by TAPS (LaViolette lab)"
