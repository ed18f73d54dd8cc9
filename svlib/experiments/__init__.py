"""Many runs at once: sweeps, the paper's grids, and verdicts on its claims."""
