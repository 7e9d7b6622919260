"""Readers for files, DataFrames and matrices. They import without torch. Input that is ambiguous is refused."""
