"""The server steps that methods are made of. A folder has a step's statistics, rule and stage."""
