"""Runs users' methods and scorers in a worker's interpreter. The program embeds it."""
