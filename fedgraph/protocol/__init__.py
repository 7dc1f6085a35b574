"""What sites and the server have in common: messages, statistics and the needs of components."""
