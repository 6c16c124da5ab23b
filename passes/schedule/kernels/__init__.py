"""The kernel level: nests are lifted from the loop IR, get a schedule, and are lowered again."""
