"""Who should join, and for what pay: coalitions of a data set's owners, really retrained.

A coalition is a whole number, whose bit `i` says whether the owner `i` is a member.
"""
