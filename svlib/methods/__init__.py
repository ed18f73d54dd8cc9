"""Methods: each turns a batch and its networks into a loss."""
