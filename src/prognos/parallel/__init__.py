"""Tasks on several cores or machines, and their progress."""
