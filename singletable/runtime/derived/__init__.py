"""Derived writes: what a write of one item does to others, such as its guards.

The application's writes, `load`, `audit`, `migrate` and the capacity estimate all ask these rules.
"""
