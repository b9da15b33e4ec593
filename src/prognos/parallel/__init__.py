"""Tasks on several cores or machines."""
