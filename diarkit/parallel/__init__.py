"""Tasks, the process pool, job arrays and launchers. This package is independent of speech processing."""
