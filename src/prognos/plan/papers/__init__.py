"""The papers' tables, computed and set beside the print."""
