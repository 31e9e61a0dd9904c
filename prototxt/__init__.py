"""Backbones, methods and solvers, as prototxts."""
