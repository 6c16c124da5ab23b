"""How a warm call finds its compiled code, or Python."""
