"""MRC and CCP4 files: maps, tomograms and image stacks. All but the samples is kept."""
