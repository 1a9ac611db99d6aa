"""A 3D dust map of one tile of sky: the tile's mean profile, and a Gaussian process for the departures from it."""
