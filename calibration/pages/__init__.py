"""The accuracy pages, and the tests on rows that no fit saw which they report."""
