"""Where accuracy and the beliefs about it come from: a formula, or real training."""
