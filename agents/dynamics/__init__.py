"""Who moves when, and how strategies spread between rounds."""
