"""Tables and figures, built from the raw records in run folders."""
