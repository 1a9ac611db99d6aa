"""Maps from the package dustmaps (Green 2018), and for it."""
