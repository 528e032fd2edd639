"""Reads the manual's pages and runs their blocks, for tests/test_manual.py."""
