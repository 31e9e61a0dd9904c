"""Published data sets, in the forms in which they are distributed."""
