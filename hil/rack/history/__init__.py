"""Every rack result, kept in SQLite, and the gates that compare a new one with its baseline."""

from hil.rack.history.history import History, Only, page_for

__all__ = ["History", "Only", "page_for"]
