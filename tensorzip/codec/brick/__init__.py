"""One brick as bytes, by each of the methods that the format has."""
