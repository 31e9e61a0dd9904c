"""c2dan-plus, the default method."""
