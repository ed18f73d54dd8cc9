"""What a run needs besides the algorithm: hardware, processes, files and input checks."""
