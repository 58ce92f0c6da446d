"""Rounds in which a device's choice is more than an amount against one server's totals.

Several servers may compete for it, their members may have to consent to it, and it may mind how
good its rivals' models are. Each server keeps a `Game` of its own, in which all but its members
stay out, so a mechanism cannot tell that it is not alone.
"""
