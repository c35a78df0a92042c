"""What other libraries need of tensorzip, behind their entry points."""
