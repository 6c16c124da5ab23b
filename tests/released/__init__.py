"""What the first release, commit 4495682, offered and wrote. See `record.py`."""
