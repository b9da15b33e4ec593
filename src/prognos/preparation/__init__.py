"""From a hospital's export to a table with one row for each patient, with every step counted."""
