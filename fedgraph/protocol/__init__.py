"""What the components of a method ask of each other."""
