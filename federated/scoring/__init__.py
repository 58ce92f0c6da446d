"""The measurements of uploads that detectors and valuations are made from."""
