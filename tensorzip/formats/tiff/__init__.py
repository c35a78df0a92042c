"""TIFF files. A whole one comes back from its skeleton; a region or a conversion is made anew."""
