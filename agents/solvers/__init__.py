"""What rational players would do: best responses, equilibria, leaders and planners."""
