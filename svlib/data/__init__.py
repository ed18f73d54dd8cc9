"""Datasets, image files, and the batches made from them."""
