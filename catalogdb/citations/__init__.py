"""The models, maps and methods that a fit rests on, and the papers to cite for them."""
