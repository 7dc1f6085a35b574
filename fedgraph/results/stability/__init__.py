"""How far another fit would give the same clusters."""
