"""Fits of a whole resolved population: its history, metals, distance and dust."""
