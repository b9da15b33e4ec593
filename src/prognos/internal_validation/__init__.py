"""From repeated refits to corrected figures."""
