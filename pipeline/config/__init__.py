"""Pipeline files: reading them, checking them, and finding the code that they name."""
