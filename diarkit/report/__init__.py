"""A result as people read it: pages for the browser, and tables and timelines for the terminal."""
