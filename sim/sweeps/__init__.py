"""Many runs: a grid of settings, times seeds, on this machine's cores or on a cluster."""
