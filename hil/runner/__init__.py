"""Plans runs, executes them with one process for each board, and collects the results."""
