"""What each cluster does in a log: its events, amounts, types, flows and activity over time."""
