"""Read an edge table as a log: its columns' roles, its rows, and the events that they give."""
