"""Each option of a public call, declared once. No numerical library is imported here."""
