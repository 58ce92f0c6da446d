"""Games of coalitions: how players best split up, and how a coalition divides what it is worth.

A list of coalitions is a mask of their members, as [coalitions, players], with a worth for each.
A player who is alone is worth 0.
"""
