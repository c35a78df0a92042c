"""DICOM: one file, a series or a study. The frames of each series form a variable."""
