"""Fits each library across all the chips on which it was measured, and writes its file."""
