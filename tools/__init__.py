"""The `c2dan` command."""
