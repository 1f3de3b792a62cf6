"""What the code runs on: cores, families, chips and boards."""
