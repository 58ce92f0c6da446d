"""Where a market's accuracy comes from: a curve or real training, and their calibration."""
