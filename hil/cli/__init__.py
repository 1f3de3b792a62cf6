"""One file per command. This is the only code that prints or exits."""
