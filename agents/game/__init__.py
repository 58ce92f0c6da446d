"""One round as a game: best responses, equilibria, lies and settlement."""

from .game import Game

__all__ = ["Game"]
