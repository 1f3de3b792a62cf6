"""`hil export`: a model's C, as hil tests it, as a folder for the user's own project."""
