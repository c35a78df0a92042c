"""A plain, slow decoder written from docs/format.md. It shares no code with tensorzip.

Read it in the document's order: fields, container, stream, levels, exact, tiles, models, bricks,
filters and decode; then bands, motion and lifting, from docs/format-motion.md; then grid_stream
and grids, from docs/format-grid.md. It is for valid files: it asserts a few things, and enforces
no limits.
"""
