"""The bridge between the market's arrays and Mesa's agents."""
