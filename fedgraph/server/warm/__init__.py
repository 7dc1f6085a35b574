"""A warm start: a new fit takes over the ids and the borders of an earlier one."""
