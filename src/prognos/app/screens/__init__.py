"""The screens. Each draws a form on the left, and what follows from it on the right."""
