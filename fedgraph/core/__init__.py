"""The server, the site and the messages between them. Nothing here names a method."""
