"""A .tzp back into samples: whole, in part, from a pipe, or salvaged."""
