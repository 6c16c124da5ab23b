"""What a compilation shows of itself: dumps, their viewer, and `explain`."""
