"""Tables as people save them, read as devices or as samples to train on."""
