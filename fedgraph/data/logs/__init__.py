"""A log as a site keeps it: its events, their times, and the links that shared items make."""
