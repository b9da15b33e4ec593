"""Normal populations, and models carried between them (Kundu 2017)."""
