"""The auditing game: a world with a known truth, and the grading of audits of it."""
