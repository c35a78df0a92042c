"""One Tucker or CP model of fixed ranks, as bytes."""
