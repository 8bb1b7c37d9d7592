"""Every metric, curve and interval, and the lesion candidates."""
