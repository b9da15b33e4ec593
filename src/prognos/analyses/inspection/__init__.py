"""The quality of a table: what each column holds, what looks wrong, and what would mend it."""
