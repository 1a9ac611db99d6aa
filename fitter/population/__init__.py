"""A whole population as a Poisson process over a grid. `fit.py` says how the parts fit together."""
