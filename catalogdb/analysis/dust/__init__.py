"""Dust fitted to stars: the profile of one sightline, and maps of many."""

FEWEST_STARS = 10  # for a profile
FEWEST_MAPPED_STARS = 20  # for a map's tile, or by default for an independent pixel
MOST_STARS = 5000  # by default; a profile's errors are systematic long before this
SELECTION_SLOPE = 0.3  # by default; an optical survey loses about a quarter of its stars to each mag of A_V
