"""Programs as plain data, and the record of what running one did. Imports nothing of ours."""
