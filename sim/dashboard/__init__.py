"""The live dashboard, on Mesa's SolaraViz."""
